"""Send to a DICOM peer by C-STORE."""

from io import BytesIO

from pydicom import dcmread
from pydicom.filereader import read_dataset, read_preamble
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from laserscar_pacs.destinations.protocol import Sender, SendOutcome, SendResult
from laserscar_pacs.dicom.network.association import associate, send_echo, status_of
from laserscar_pacs.dicom.network.causes import explain_status
from laserscar_pacs.dicom.network.messages import Operation, encode

FALLBACK_SYNTAXES = {ExplicitVRLittleEndian: ImplicitVRLittleEndian}
DUPLICATE = 0x0111  # how some archives answer a retry whose first attempt did arrive


class CStoreSender(Sender):
    """The sender for a DICOM peer."""

    def send(self, content: bytes) -> SendResult:
        file = BytesIO(content)
        read_preamble(file, force=False)
        meta = read_dataset(file, False, True, stop_when=lambda tag, _vr, _length: tag >> 16 != 2)
        sop_class, stored = UID(meta.MediaStorageSOPClassUID), UID(meta.TransferSyntaxUID)
        syntaxes = [stored, FALLBACK_SYNTAXES.get(stored, stored)]
        with associate(self.destination, self.own_ae_title, sop_class, syntaxes) as (wire, context):
            if not context:
                detail = f"the peer does not accept {sop_class.name}"
                return SendResult(SendOutcome.CLASS_REFUSED, detail)
            unchanged = context.syntax == stored
            wire.send_message(
                context,
                file.read() if unchanged else encode(dcmread(BytesIO(content)), context.syntax),
                CommandField=Operation.STORE,
                MessageID=1,
                Priority=0,
                AffectedSOPClassUID=sop_class,
                AffectedSOPInstanceUID=meta.MediaStorageSOPInstanceUID,
            )
            return result_of_status(status_of(wire.read_command(), Operation.STORE))

    def check(self) -> str:
        send_echo(self.destination, self.own_ae_title)
        return "answers C-ECHO"

    def advice(self) -> str:
        return (
            "Check ae_title, host and port. The destination must also know the AE title "
            f"{self.own_ae_title}."
        )


SENDER = CStoreSender


def result_of_status(status: int) -> SendResult:
    """Return what a C-STORE status means for the delivery. STOW-RS uses the same codes."""
    if status in (0x0000, 0x0001, 0x0107, DUPLICATE, 0x0116) or status >> 12 == 0xB:
        outcome = SendOutcome.STORED
    elif status in (0x0110, 0x0124, 0x0213) or status >> 8 == 0xA7:
        outcome = SendOutcome.RETRY
    elif status in (0x0118, 0x0122) or status >> 8 == 0xA8:  # A800 is DCMTK's word for 0122
        outcome = SendOutcome.CLASS_REFUSED
    else:
        outcome = SendOutcome.REFUSED
    return SendResult(outcome, explain_status(status))

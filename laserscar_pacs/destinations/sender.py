"""Send one object to a destination, by C-STORE or STOW-RS."""

from io import BytesIO

from pydicom import dcmread
from pydicom.filereader import read_dataset, read_preamble
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from laserscar_pacs.config import Destination
from laserscar_pacs.destinations import stow
from laserscar_pacs.destinations.outcome import Outcome, SendResult, judge_status
from laserscar_pacs.dicom.network.association import associate, send_echo, status_of
from laserscar_pacs.dicom.network.messages import Operation, encode
from laserscar_pacs.errors import NetworkError, SettingsError

__all__ = ["Outcome", "SendResult", "echo", "send"]


def send(destination: Destination, own_ae_title: str, content: bytes) -> SendResult:
    """`content` is a Part 10 file. Nothing that the network or the peer does makes this raise."""
    try:
        if destination.url:
            return stow.store(destination, content)
        return _store(destination, own_ae_title, content)
    except (NetworkError, SettingsError) as error:
        return SendResult(Outcome.RETRY, str(error))


def echo(destination: Destination, own_ae_title: str) -> None:
    """Raise NetworkError unless the destination answers, or SettingsError for a file of ours."""
    if destination.url:
        stow.probe(destination)
    else:
        send_echo(destination, own_ae_title)


def _store(destination: Destination, own_ae_title: str, content: bytes) -> SendResult:
    file = BytesIO(content)
    read_preamble(file, force=False)
    meta = read_dataset(file, False, True, stop_when=lambda tag, _vr, _length: tag >> 16 != 2)
    sop_class, stored = UID(meta.MediaStorageSOPClassUID), UID(meta.TransferSyntaxUID)
    syntaxes = [stored, ImplicitVRLittleEndian] if stored == ExplicitVRLittleEndian else [stored]
    with associate(destination, own_ae_title, sop_class, syntaxes) as (wire, context):
        if not context:
            return SendResult(Outcome.CLASS_REFUSED, f"the peer does not accept {sop_class.name}")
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
        return judge_status(status_of(wire.read_command(), Operation.STORE))

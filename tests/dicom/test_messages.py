"""What is packed by hand equals what the libraries make."""

from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset, uid
from pynetdicom import dsutils

from laserscar_pacs.dicom import messages
from laserscar_pacs.dicom.messages import Command, Context

UIDS = st.integers(1, 10**40).map(lambda number: uid.UID(f"2.25.{number}"))
NUMBERS = st.integers(0, 0xFFFF)


@given(NUMBERS, UIDS, st.text("abc:", min_size=1, max_size=64), st.booleans())
def test_a_command_set(status, instance, comment, has_data):
    fields = {"ErrorComment": comment, "AffectedSOPInstanceUID": instance, "Status": status}
    command = Dataset()
    command.update(fields | {"CommandDataSetType": 1 if has_data else 0x0101})
    command.CommandGroupLength = len(dsutils.encode(command, True, True))
    assert messages.encode_command(has_data, **fields) == dsutils.encode(command, True, True)


@given(UIDS, UIDS, st.sampled_from(uid.AllTransferSyntaxes))
def test_the_file_meta(sop_class, instance, syntax):
    command = Command(Context(1, sop_class, syntax), 1, 1, sop_class, instance, True, None, None)
    meta = dsutils.create_file_meta(
        sop_class_uid=sop_class,
        sop_instance_uid=instance,
        transfer_syntax=syntax,
        implementation_uid=messages.IMPLEMENTATION_UID,
        implementation_version=messages.IMPLEMENTATION_NAME,
    )
    assert messages.file_header(command) == bytes(128) + b"DICM" + dsutils.encode_file_meta(meta)

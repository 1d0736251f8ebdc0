"""What is packed by hand equals what the libraries make."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset, uid
from pynetdicom import dsutils

from laserscar_pacs.dicom.network import messages
from laserscar_pacs.dicom.network.messages import Command, Context
from laserscar_pacs.dicom.reading.header_reader import read_file_header
from laserscar_pacs.errors import RefusedObjectError
from tests.support.raw_dicom import element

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


def test_an_object_that_names_no_instance_anywhere_is_given_no_uid(tmp_path):
    context = Context(1, uid.OphthalmicPhotography8BitImageStorage, uid.ExplicitVRLittleEndian)
    header = messages.file_header(Command(context, 1, 1, context.sop_class, "", True, None, None))
    (file := tmp_path / "object").write_bytes(header + element("StudyInstanceUID", b"2.25.1"))
    with pytest.raises(RefusedObjectError, match="SOP Instance UID"):
        read_file_header(file)

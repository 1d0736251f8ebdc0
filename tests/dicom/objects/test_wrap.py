import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from pydicom import dcmread, uid
from pydicom.encaps import generate_frames

from laserscar_pacs.dicom.objects.wrap import wrap_photograph
from laserscar_pacs.dicom.reading.header_reader import read_file_header
from laserscar_pacs.rules.triage import Side
from tests.support.reports import STUDY

ODD_SIZE = Image.radial_gradient("L").resize((33, 31))
PICTURE = Image.merge("RGB", [ODD_SIZE, Image.new("L", (33, 31), 90), Image.new("L", (33, 31), 30)])


@pytest.mark.parametrize("side", Side)
@pytest.mark.parametrize("jpeg", [False, True])
def test_the_node_reads_back_what_was_wrapped(tmp_path, side, jpeg):
    study = replace(STUDY, patient_name="Yamada^Tarou=山田^太郎", timezone_offset="+0900")
    wrap_photograph(PICTURE, study, side, jpeg=jpeg).save_as(tmp_path / "a.dcm")
    header = read_file_header(tmp_path / "a.dcm")
    assert (header.study, header.side, header.skip_reason) == (study, side, None)
    assert header.sop_class_uid == uid.OphthalmicPhotography8BitImageStorage


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P"])
def test_native_pixels_are_exact(tmp_path, mode):
    picture = PICTURE.convert(mode)
    wrap_photograph(picture, STUDY, Side.LEFT).save_as(tmp_path / "a.dcm")
    assert np.array_equal(dcmread(tmp_path / "a.dcm").pixel_array, picture.convert("RGB"))


def test_jpeg_pixels_are_close_and_carry_no_comment():
    picture = PICTURE.copy()
    picture.info["comment"] = b"Erin Example"
    dataset = wrap_photograph(picture, STUDY, Side.LEFT, jpeg=True)
    (frame,) = generate_frames(dataset.PixelData, number_of_frames=1)
    assert dataset.file_meta.TransferSyntaxUID == uid.JPEGBaseline8Bit
    assert np.abs(np.asarray(Image.open(io.BytesIO(frame)), int) - PICTURE).mean() < 3
    assert b"Erin" not in frame


def test_each_photograph_is_a_new_instance():
    first, second = (wrap_photograph(PICTURE, STUDY, Side.LEFT) for _ in range(2))
    assert first.SOPInstanceUID != second.SOPInstanceUID

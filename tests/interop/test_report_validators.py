from dataclasses import replace

import pytest
from PIL import Image
from pydicom import uid

from laserscar_pacs.dicom.objects.report import as_sr_class
from laserscar_pacs.dicom.objects.wrap import wrap_photograph
from laserscar_pacs.dicom.reading.header_reader import read_file_header
from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.triage import Defect, DefectKind, Side
from tests.support import validators
from tests.support.raw_dicom import write
from tests.support.reports import STUDY, encode, follow, image, parse, report_on
from tests.support.untidy import UNTIDY, YAMADA

R, L, U = Side
DARK = Defect(DefectKind.DARK, "the image is too dark")


def save(folder, reports):
    for name, encoded in reports.items():
        (folder / f"{name}.dcm").write_bytes(encoded.content)
    return [folder / f"{name}.dcm" for name in reports]


def test_every_kind_of_report_passes_all_three_validators(program, tmp_path):
    first = encode(image(1, R, 0.01), image(2, L, 0.93))
    later = {"revision": 2, "predecessors": [follow(first)]}
    vl, capture = uid.VLPhotographicImageStorage, uid.SecondaryCaptureImageStorage
    japanese = replace(STUDY, patient_name=YAMADA, timezone_offset="+0900")
    reports = {
        "stability check": first,
        "grading": encode(image(1, R, 0.0, sop_class=vl), image(2, L, 1e-30, sop_class=capture)),
        "manual review": encode(image(1, R, 0.5), image(2, L, None, DARK)),
        "one eye": encode(image(1, L, 1.0, DARK), study=StudyHeader("2.25.100")),
        "unknown side": encode(image(1, U, 0.1), study=japanese),
        "frames": encode(
            *(image(1, R, 0.1, frame=frame) for frame in (1, 2)),
            *(image(2, L, 0.1, frame=frame, sop_class=vl) for frame in (1, 2)),
        ),
        "revision": encode(
            image(1, R, 0.9), **later, reviewers=[(R, "ann"), (R, "sso:" + "é^=\\" * 32)]
        ),
        "withdrawal": encode(image(1, R, 0.9), finding=None, **later),
        "enhanced": as_sr_class(first.content, "enhanced"),
        "comprehensive 3d": as_sr_class(first.content, "comprehensive_3d"),
    }
    validators.assert_valid_reports(program, save(tmp_path, reports))


def test_untidy_headers_give_valid_reports(program, tmp_path):
    """PixelMed is left out: it looks only at the content tree, which no header changes."""
    reports = {
        name: report_on(read_file_header(write(tmp_path, **stored)))
        for name, (stored, _) in UNTIDY.items()
    }
    paths = save(tmp_path, reports)
    validators.assert_valid_objects(program, paths)
    validators.assert_readable_reports(program, paths)


@pytest.mark.parametrize("jpeg", [False, True])
@pytest.mark.parametrize("side", Side)
@pytest.mark.parametrize("study", [STUDY, StudyHeader("2.25.100")], ids=["full", "bare"])
def test_wrapped_photographs_are_valid(program, tmp_path, study, side, jpeg):
    picture = Image.new("RGB", (33, 31), "orange")
    wrap_photograph(picture, study, side, jpeg=jpeg).save_as(tmp_path / "a.dcm")
    validators.assert_valid_objects(program, [tmp_path / "a.dcm"])


@pytest.mark.parametrize(
    "check",
    [
        validators.assert_valid_objects,
        validators.assert_readable_reports,
        validators.assert_reports_follow_template,
    ],
)
def test_each_validator_fails_a_broken_report(program, tmp_path, check):
    report = parse(encode(image(1, R, 0.1)))
    del report.CompletionFlag
    del report.ContentSequence[0]  # the language, which TID 1500 requires
    report.ContentSequence[-1].RelationshipType = "SELECTED FROM"
    report.save_as(tmp_path / "broken.dcm")
    with pytest.raises(AssertionError, match=r"\n(Error|[EW]:)"):
        check(program, [tmp_path / "broken.dcm"])

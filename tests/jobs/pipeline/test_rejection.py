import pytest
from pydicom import Dataset, FileMetaDataset, uid

from tests.support.site import SCARRED, photograph, read, study


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def note(image, code="113037"):
    """An IOCM rejection note that names one image."""
    named = item(
        ReferencedSOPClassUID=image.SOPClassUID, ReferencedSOPInstanceUID=image.SOPInstanceUID
    )
    series = item(SeriesInstanceUID=image.SeriesInstanceUID, ReferencedSOPSequence=[named])
    copied = ("StudyInstanceUID", "PatientID", "PatientName", "PatientBirthDate", "StudyDate")
    dataset = item(
        **{keyword: image[keyword].value for keyword in copied},
        SOPClassUID=uid.KeyObjectSelectionDocumentStorage,
        SOPInstanceUID=uid.generate_uid(),
        SeriesInstanceUID=uid.generate_uid(),
        Modality="KO",
        ConceptNameCodeSequence=[item(CodeValue=code, CodingSchemeDesignator="DCM")],
        CurrentRequestedProcedureEvidenceSequence=[
            item(StudyInstanceUID=image.StudyInstanceUID, ReferencedSeriesSequence=[series])
        ],
    )
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


@pytest.mark.parametrize(
    ("code", "left"),
    [("113001", "absent"), ("113037", "absent"), ("113038", "absent"), ("113039", "present")],
)
def test_each_reason_for_a_rejection(sqlite_site, code, left):
    header = study()
    sqlite_site.settle(photograph(header, "L"), wrong := photograph(header, "L", SCARRED))
    sqlite_site.settle(note(wrong, code))
    assert sqlite_site.eyes(header) == {"L": left}


@pytest.mark.parametrize("note_first", [True, False])
def test_a_rejection_is_a_correction_that_can_be_undone(site, note_first):
    header = study()
    wrong = photograph(header, "L", SCARRED)
    rejection = note(wrong)
    for each in (rejection, wrong) if note_first else (wrong, rejection):
        site.settle(each)
    site.settle(photograph(header, "L"))
    assert site.eyes(header) == {"L": "absent"}
    [listed] = site.run("corrections", "list", "--format", "json").json
    site.do("corrections", "undo", listed["number"])
    assert site.eyes(header) == {"L": "present"}
    site.settle(rejection)
    assert site.eyes(header) == {"L": "present"}


def test_rejecting_every_image_withdraws_the_report_and_the_history(site, pacs):
    site.send_to(pacs)
    site.settle(wrong := photograph(earlier := study(study_date="20250101"), "L", SCARRED))
    later = site.visit()
    site.settle(note(wrong))
    assert (site.study(earlier)["pathway"], site.eyes(later)["L"]) == (None, "absent")
    assert sum("is withdrawn" in read(each).sentence for each in pacs.received) == 1


def test_only_an_allowed_caller_may_reject(sqlite_site):
    sqlite_site.restart(triage={"rejections_from": ["PACS"]})
    wrong = photograph(header := study(), "L", SCARRED)
    sqlite_site.settle(wrong, note(wrong))
    assert sqlite_site.eyes(header) == {"L": "present"}

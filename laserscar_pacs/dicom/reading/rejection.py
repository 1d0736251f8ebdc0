"""Read the images that an IHE IOCM rejection note withdraws."""

from pydicom import Dataset

from laserscar_pacs.dicom.reading.values import clean_uid
from laserscar_pacs.imaging.attributes import attribute_text, attribute_values
from laserscar_pacs.rules.header import RejectedImage

KEY_OBJECT_SELECTION = "1.2.840.10008.5.1.4.1.1.88.59"
# For quality, for patient safety, and a wrong worklist entry. Expiry (113039) faults no image.
REJECTIONS = frozenset({"113001", "113037", "113038"})


def read_rejected(note: Dataset, study_instance_uid: str) -> tuple[RejectedImage, ...]:
    """Return the images that a rejection note names, and none for any other object."""
    if attribute_text(note, "SOPClassUID") != KEY_OBJECT_SELECTION or not any(
        attribute_text(title, "CodeValue") in REJECTIONS
        and attribute_text(title, "CodingSchemeDesignator") == "DCM"
        for title in _items(note, "ConceptNameCodeSequence")
    ):
        return ()
    found = {
        RejectedImage(
            clean_uid(attribute_text(study, "StudyInstanceUID")) or study_instance_uid, uid
        )
        for study in _items(note, "CurrentRequestedProcedureEvidenceSequence")
        for series in _items(study, "ReferencedSeriesSequence")
        for uid in _referenced(series)
    }
    placed = {image.sop_instance_uid for image in found}
    selected = {uid for item in _items(note, "ContentSequence") for uid in _referenced(item)}
    return tuple(sorted(found | {RejectedImage(study_instance_uid, u) for u in selected - placed}))


def _referenced(item: Dataset) -> list[str]:
    references = _items(item, "ReferencedSOPSequence")
    uids = (clean_uid(attribute_text(each, "ReferencedSOPInstanceUID")) for each in references)
    return list(filter(None, uids))


def _items(item: Dataset, keyword: str) -> list[Dataset]:
    return [each for each in attribute_values(item, keyword) if isinstance(each, Dataset)]

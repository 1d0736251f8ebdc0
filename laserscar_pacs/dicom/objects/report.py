"""The triage report as a DICOM structured report in the source study."""

import io
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version

from highdicom import sr
from pydicom import Dataset, dcmread, uid

from laserscar_pacs.config import ReportSettings, SrClass
from laserscar_pacs.dicom.objects.own_objects import PRODUCT, Encoded, encode, set_times
from laserscar_pacs.dicom.objects.report_codes import PRIVATE_SCHEME
from laserscar_pacs.dicom.objects.report_content import (
    Algorithm,
    Predecessor,
    ReportContent,
    ReportedImage,
)
from laserscar_pacs.dicom.objects.report_tree import build_tree
from laserscar_pacs.dicom.objects.study_attributes import declare_character_set, study_attributes
from laserscar_pacs.dicom.uids import derived_uid, new_uid
from laserscar_pacs.rules.header import StudyHeader

__all__ = [
    "SR_CLASSES",
    "Algorithm",
    "Encoded",
    "Predecessor",
    "ReportContent",
    "ReportedImage",
    "as_sr_class",
    "build_report",
]

SR_CLASSES: Mapping[SrClass, uid.UID] = {
    "comprehensive": uid.ComprehensiveSRStorage,
    "enhanced": uid.EnhancedSRStorage,
    "comprehensive_3d": uid.Comprehensive3DSRStorage,
}
SERIES_NUMBERS_AFTER = 9000  # so that viewers list reports after the photographs


def build_report(content: ReportContent, settings: ReportSettings) -> Encoded:
    """Build a Comprehensive SR with a new instance UID, in a new series."""
    # Every reference needs a class, and Secondary Capture claims the least.
    images = [
        replace(image, sop_class_uid=image.sop_class_uid or uid.SecondaryCaptureImageStorage)
        for image in content.images
    ]
    content = replace(content, images=images)
    study_uid = content.study.study_instance_uid
    withdrawal = "" if content.finding else " (withdrawal)"
    report = sr.ComprehensiveSR(
        evidence=[_reference(study_uid, image) for image in images],
        content=build_tree(content, settings),
        previous_versions=[_reference(p.study_instance_uid, p) for p in content.predecessors]
        or None,
        series_instance_uid=new_uid(),
        series_number=SERIES_NUMBERS_AFTER + content.revision,
        series_description=f"Laser scar triage, revision {content.revision}{withdrawal}",
        sop_instance_uid=new_uid(),
        instance_number=content.revision,
        manufacturer=PRODUCT,
        manufacturer_model_name=PRODUCT,
        software_versions=version(PRODUCT),
        is_complete=True,
        is_final=True,
        transfer_syntax_uid=uid.ExplicitVRLittleEndian,
    )
    report.update(study_attributes(content.study))
    report.DeviceUID = content.device_uid
    report.CodingSchemeIdentificationSequence = [_private_scheme()]
    set_times(report, content.created_at, content.study)
    declare_character_set(report)
    return encode(report)


def as_sr_class(report: bytes, sr_class: SrClass) -> Encoded:
    """Convert a report to another SR class. Asking twice gives the same UID and bytes."""
    dataset = dcmread(io.BytesIO(report))
    dataset.SOPClassUID = SR_CLASSES[sr_class]
    dataset.SOPInstanceUID = derived_uid(sr_class, dataset.SOPInstanceUID)
    return encode(dataset)


def _reference(study_instance_uid: str, instance: ReportedImage | Predecessor) -> Dataset:
    """Return a data set that refers to one instance.

    With no patient: highdicom would copy one from here, and quote or refuse untidy values.
    """
    reference = study_attributes(StudyHeader(study_instance_uid))
    reference.SeriesInstanceUID = instance.series_instance_uid
    reference.SOPClassUID = instance.sop_class_uid
    reference.SOPInstanceUID = instance.sop_instance_uid
    return reference


def _private_scheme() -> Dataset:
    scheme = Dataset()
    scheme.CodingSchemeDesignator = PRIVATE_SCHEME
    scheme.CodingSchemeName = "Laser scar triage"
    scheme.CodingSchemeResponsibleOrganization = PRODUCT
    return scheme

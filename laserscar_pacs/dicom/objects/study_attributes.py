"""The attributes that put an object of ours in its source study, under the same patient."""

from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VR
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR

from laserscar_pacs.dicom.reading.values import LONGEST_TEXT, cut
from laserscar_pacs.rules.header import StudyHeader

UTF_8 = "ISO_IR 192"
SHORT_STRING_BYTES = 16


def study_attributes(study: StudyHeader) -> Dataset:
    """Return the patient and study attributes that our objects repeat.

    The study's UID and the patient's ID and issuer go out as they came, valid or not.
    """
    required = {
        "StudyInstanceUID": study.study_instance_uid,
        "PatientID": study.patient_id,
        "PatientName": _fit_name(study.patient_name),
        "PatientBirthDate": study.birth_date,
        "PatientSex": study.sex,
        "AccessionNumber": _whole_or_empty(study.accession_number),
        "StudyID": _whole_or_empty(study.study_id),
        "StudyDate": study.study_date,
        "StudyTime": study.study_time,
        "ReferringPhysicianName": _fit_name(study.referring_physician),
    }
    optional = {
        "IssuerOfPatientID": study.issuer,
        "StudyDescription": cut(study.study_description, LONGEST_TEXT),
        "TimezoneOffsetFromUTC": study.timezone_offset,
    }
    dataset = Dataset()
    for keyword, value in (required | optional).items():
        if value or keyword in required:
            # pydicom's complaint would quote the value.
            vr = dictionary_VR(keyword)
            dataset.add(DataElement(keyword, vr, value, validation_mode=config.IGNORE))
    return dataset


def declare_character_set(dataset: Dataset) -> None:
    """Declare UTF-8, but only where ASCII will not do: some archives refuse it."""
    for element in dataset.iterall():
        if element.VR in CUSTOMIZABLE_CHARSET_VR:
            values = element.value if element.VM > 1 else [element.value]
            if not all(str(value).isascii() for value in values):
                dataset.SpecificCharacterSet = UTF_8
                return


def _whole_or_empty(number: str) -> str:
    """Return a number if it fits its attribute, or else nothing.

    Part of a number may be the whole of somebody else's.
    """
    return number if len(number.encode()) <= SHORT_STRING_BYTES and "\\" not in number else ""


def _fit_name(name: str) -> str:
    """Shorten a person's name to fit its attribute.

    DICOM allows 64 characters for each script, but validators allow 64 bytes for all.
    """
    scripts = name.split("=")
    while len("=".join(scripts).encode()) > LONGEST_TEXT and any(scripts[:-1]):
        scripts.pop()
    return cut("=".join(scripts), LONGEST_TEXT).rstrip("=")

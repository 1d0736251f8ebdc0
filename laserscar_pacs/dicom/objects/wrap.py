"""A plain photograph as the Ophthalmic Photography object that a fundus camera would send."""

import io
from datetime import datetime

import numpy as np
from PIL import ExifTags, Image
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate
from pydicom.tag import Tag

from laserscar_pacs.dicom.objects.study_attributes import declare_character_set, study_attributes
from laserscar_pacs.dicom.reading.values import cut
from laserscar_pacs.dicom.uids import derived_uid, new_uid
from laserscar_pacs.imaging.decoding import jpeg as jpeg_stream
from laserscar_pacs.imaging.photograph import decode_pictures
from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.triage import Defect, Side

# Laterality is mandatory and has no value for "unknown". The node reads B, both, as unknown.
LATERALITY = {Side.RIGHT: "R", Side.LEFT: "L", Side.UNKNOWN: "B"}
BASELINE = 0xC0
UNKNOWN_BUT_REQUIRED = (
    "PatientOrientation",
    "PatientEyeMovementCommanded",
    "HorizontalFieldOfView",
    "RefractiveStateSequence",
    "EmmetropicMagnification",
    "IntraOcularPressure",
    "PupilDilated",
    "IlluminationTypeCodeSequence",
    "LightPathFilterTypeStackCodeSequence",
    "ImagePathFilterTypeStackCodeSequence",
    "LensesCodeSequence",
    "DetectorType",
    "AcquisitionContextSequence",
)


def wrap_photograph(
    image: Image.Image, study: StudyHeader, side: Side, *, jpeg: bool = False
) -> Dataset:
    """Wrap a picture as a new DICOM instance, in one series for each side of the study."""
    dataset, rgb = _instance(study, side, new_uid()), image.convert("RGB")
    _store_pixels(dataset, rgb)
    if jpeg:
        stream = io.BytesIO()
        rgb.save(stream, "JPEG", quality=95, subsampling="4:2:2", comment=b"")
        _store_jpeg(dataset, stream.getvalue())
    return dataset


def wrap_file(
    content: bytes, study: StudyHeader, side: Side, name: str, camera: str
) -> list[Dataset]:
    """Wrap the pictures in a JPEG, PNG or TIFF file, the same way whenever `name` is the same.

    A baseline JPEG is kept as it is. So is a file that cannot be decoded, which is then ungradable.
    """

    def instance(number: int, image: Image.Image) -> Dataset:
        own = derived_uid("file", study.study_instance_uid, side, name, str(number))
        dataset = _instance(study, side, own)
        dataset.StationName = cut(camera, 16) if camera.isascii() else ""
        _store_pixels(dataset, image)
        return dataset

    pictures = decode_pictures(content)
    if isinstance(pictures, Defect):
        return [_store_jpeg(instance(0, Image.new("RGB", (8, 8))), content)]
    datasets = [instance(*each) for each in enumerate(pictures)]
    if content.startswith(jpeg_stream.START):
        if len(pictures) == 1 and _is_plain_baseline(content, pictures[0].size):
            return [_store_jpeg(datasets[0], content)]
        for dataset in datasets:
            _mark_lossy(dataset, len(content))
    return datasets


def _is_plain_baseline(content: bytes, shown: tuple[int, int]) -> bool:
    """Return whether DICOM's JPEG Baseline can hold a stream, and shows it as a viewer does."""
    with Image.open(io.BytesIO(content), formats=["JPEG"]) as file:
        upright = file.getexif().get(ExifTags.Base.Orientation, 1) == 1
        is_ycbcr = file.mode == "RGB" and file.info.get("adobe_transform", 1) == 1
        unchanged = file.size == shown
    return (
        upright and is_ycbcr and unchanged and jpeg_stream.read_layout(content).process == BASELINE
    )


def _instance(study: StudyHeader, side: Side, sop_instance_uid: str) -> Dataset:
    dataset = study_attributes(study)
    dataset.SOPClassUID = uid.OphthalmicPhotography8BitImageStorage
    dataset.SOPInstanceUID = sop_instance_uid
    dataset.SeriesInstanceUID = derived_uid("photographs", study.study_instance_uid, side)
    dataset.SeriesNumber = list(Side).index(side) + 1
    dataset.InstanceNumber = 1
    dataset.preamble = bytes(128)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.FileMetaInformationGroupLength = 0  # pydicom counts it when writing
    dataset.file_meta.FileMetaInformationVersion = b"\0\1"
    dataset.file_meta.ImplementationClassUID = uid.PYDICOM_IMPLEMENTATION_UID
    dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
    dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    _describe_acquisition(dataset, study, side)
    declare_character_set(dataset)
    return dataset


def _describe_acquisition(dataset: Dataset, study: StudyHeader, side: Side) -> None:
    day = study.study_date or f"{datetime.now().astimezone():%Y%m%d}"
    dataset.Modality = "OP"
    dataset.Manufacturer = "laserscar-pacs"
    dataset.ManufacturerModelName = "Wrapped photograph"
    dataset.ImageType = ["ORIGINAL", "PRIMARY", "", "COLOR"]
    dataset.ImageLaterality = LATERALITY[side]
    dataset.AnatomicRegionSequence = [_snomed("5665001", "Retina")]
    dataset.AcquisitionDeviceTypeCodeSequence = [_snomed("409898007", "Fundus Camera")]
    dataset.AcquisitionDateTime = day + study.study_time
    dataset.ContentDate = day
    dataset.ContentTime = study.study_time or "000000"
    dataset.SynchronizationFrameOfReferenceUID = "1.2.840.10008.15.1.1"  # UTC
    dataset.SynchronizationTrigger = "NO TRIGGER"
    dataset.AcquisitionTimeSynchronized = "N"
    dataset.BurnedInAnnotation = "NO"
    for keyword in UNKNOWN_BUT_REQUIRED:
        setattr(dataset, keyword, None)


def _store_pixels(dataset: Dataset, image: Image.Image) -> None:
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.set_pixel_data(np.asarray(image), "RGB", 8, generate_instance_uid=False)
    dataset.LossyImageCompression = "00"
    dataset.NumberOfFrames = 1
    dataset.FrameIncrementPointer = Tag("FrameTime")
    dataset.FrameTime = 0
    # Mandatory for a fundus camera, and nominal: a 45 degree field spans about 13 mm of retina.
    dataset.PixelSpacing = [f"{13 / min(image.size):.6f}"] * 2


def _store_jpeg(dataset: Dataset, stream: bytes) -> Dataset:
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    dataset.PhotometricInterpretation = "YBR_FULL_422"
    _mark_lossy(dataset, len(stream))
    dataset.add_new("PixelData", "OB", encapsulate([stream or bytes(2)]))
    dataset["PixelData"].is_undefined_length = True
    return dataset


def _mark_lossy(dataset: Dataset, size: int) -> None:
    dataset.LossyImageCompression = "01"
    dataset.LossyImageCompressionRatio = f"{3 * dataset.Rows * dataset.Columns / max(size, 1):.2f}"
    dataset.LossyImageCompressionMethod = "ISO_10918_1"


def _snomed(value: str, meaning: str) -> Dataset:
    code = Dataset()
    code.CodeValue, code.CodingSchemeDesignator, code.CodeMeaning = value, "SCT", meaning
    return code

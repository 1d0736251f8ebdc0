"""What a DICOM header says about showing its pixels: their shape, and their colour profile."""

from pydicom import Dataset

from laserscar_pacs.imaging.attributes import attribute_values
from laserscar_pacs.imaging.decoding.limits import MAX_ELEMENTS

# Each gives the vertical size first, and then the horizontal.
PIXEL_SIZES = (
    "PixelAspectRatio",
    "PixelSpacing",
    "ImagerPixelSpacing",
    "NominalScannedPixelSpacing",
)
FRAME_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
MAX_GROUP_BYTES = 8 * MAX_ELEMENTS  # a sequence of stated length is parsed only when it is used


def pixel_aspect(header: Dataset) -> float | None:
    """Return a pixel's height over its width, if the header says that they differ."""
    short = [name for name in FRAME_GROUPS if _unparsed_bytes(header, name) <= MAX_GROUP_BYTES]
    groups = [group for name in short for group in attribute_values(header, name)[:1]]
    measures = [item for each in groups for item in attribute_values(each, "PixelMeasuresSequence")]
    for item in [header, *measures]:
        for keyword in PIXEL_SIZES:
            match attribute_values(item, keyword):
                case [int() | float() as down, int() | float() as across]:
                    if down != across and down > 0 and across > 0:
                        return down / across
    return None


def icc_profile(header: Dataset) -> bytes | None:
    """Return the header's ICC profile, if it has one."""
    return next((v for v in attribute_values(header, "ICCProfile") if isinstance(v, bytes)), None)


def _unparsed_bytes(header: Dataset, keyword: str) -> int:
    value = getattr(header.get_item(keyword, keep_deferred=True), "value", None)
    return len(value) if isinstance(value, bytes) else 0

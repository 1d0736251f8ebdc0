"""What a DICOM header says about showing its pixels: their shape, and their colour profile."""

from pydicom import Dataset

from laserscar_pacs.imaging.attributes import attribute_values

# Each gives the vertical size first, and then the horizontal.
PIXEL_SIZES = (
    "PixelAspectRatio",
    "PixelSpacing",
    "ImagerPixelSpacing",
    "NominalScannedPixelSpacing",
)
FRAME_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")


def pixel_aspect(header: Dataset) -> float | None:
    """Return a pixel's height over its width, if the header says that they differ."""
    groups = [group for name in FRAME_GROUPS for group in attribute_values(header, name)[:1]]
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

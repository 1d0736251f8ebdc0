"""Whether two DICOM files hold one picture in different encodings."""

from pathlib import Path

from laserscar_pacs.errors import DeviceError
from laserscar_pacs.imaging.decoding.dicom_file import dicom_frames


def same_pixels(one: Path, other: Path) -> bool:
    """Return whether two files decode to exactly the same pixels."""
    contents = one.read_bytes(), other.read_bytes()
    try:
        pairs = zip(*map(dicom_frames, contents), strict=True)
        return all(
            a.size == b.size and a.decode(1).tobytes() == b.decode(1).tobytes() for a, b in pairs
        )
    except (MemoryError, DeviceError):
        raise
    except Exception:  # noqa: BLE001 - what cannot be decoded is not known to be the same
        return False

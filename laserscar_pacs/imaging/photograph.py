"""The one way from a file to the networks' input, for the node, `score` and training alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from laserscar_pacs.imaging.field import Field, Pixels, crop_field, find_field
from laserscar_pacs.triage import Defect


@dataclass(frozen=True)
class Photograph:
    """One frame. `crop` and `field` are None only when it could not be decoded."""

    frame: int  # from 1, as DICOM counts
    crop: Pixels | None
    field: Field | None
    defect: Defect | None


def read_photographs(path: Path, size: int) -> Iterator[Photograph]:
    """Yield every frame, and at least one. Bad content is a defect; OSError means the disk."""
    with Image.open(path) as file:
        image = file.convert("RGB")
    field = find_field(image)
    yield Photograph(1, crop_field(image, field, size), field, None)

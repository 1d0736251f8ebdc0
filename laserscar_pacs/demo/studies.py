"""The studies that the demo sends: its samples, or the user's own files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from io import BytesIO
from pathlib import Path

from PIL import Image, ImageOps

from laserscar_pacs.demo import pictures
from laserscar_pacs.dicom.objects.wrap import wrap_photograph
from laserscar_pacs.dicom.reading.header_reader import read_file_header
from laserscar_pacs.dicom.uids import new_uid
from laserscar_pacs.imaging.decoding.dataset import is_dicom
from laserscar_pacs.imaging.decoding.picture_file import picture_frames
from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.triage import Side
from laserscar_pacs.support.logs import describe


@dataclass(frozen=True)
class Shipment:
    """Objects of one study, as Part 10 bytes, or the `fault` that there are none."""

    title: str
    study_instance_uid: str = ""
    objects: Sequence[bytes] = ()
    fault: str | None = None


def sample_studies() -> Iterator[Shipment]:
    left = pictures.healthy_eye()
    right = ImageOps.mirror(left)
    left_eyes = {
        "healthy eye, and its mirror image": left,
        "simulated scars on the left eye": pictures.with_simulated_scars(left),
        "darkened left eye": pictures.darkened(left),
    }
    for number, (title, picture) in enumerate(left_eyes.items(), 1):
        yield _wrapped(title, number, [(Side.RIGHT, right), (Side.LEFT, picture)])


def own_studies(files: Sequence[Path]) -> Iterator[Shipment]:
    """Make the demo's studies from a user's own files.

    DICOM files go as they are. Any other picture is a study of its own, of unknown side.
    """
    for number, file in enumerate(files, 1):
        try:
            yield _shipment(file, number)
        except Exception as error:  # noqa: BLE001 - one bad file must not end the demo
            yield Shipment(str(file), fault=f"it cannot be read: {describe(error)}")


def _shipment(file: Path, number: int) -> Shipment:
    content = file.read_bytes()
    if is_dicom(content):
        return Shipment(str(file), read_file_header(file).study.study_instance_uid, [content])
    frames = [(Side.UNKNOWN, frame.decode(1)) for frame in picture_frames(content)]
    return _wrapped(str(file), number, frames)


def _wrapped(title: str, number: int, eyes: Sequence[tuple[Side, Image.Image]]) -> Shipment:
    now = datetime.now().astimezone()
    study = StudyHeader(
        str(new_uid()),
        patient_id=f"DEMO-{number}",
        patient_name=f"Demo^{number}",
        accession_number=f"DEMO{number}",
        study_date=f"{now:%Y%m%d}",
        study_time=f"{now:%H%M%S}",
    )
    objects = []
    for side, picture in eyes:
        file = BytesIO()
        wrap_photograph(picture, study, side).save_as(file, enforce_file_format=True)
        objects.append(file.getvalue())
    return Shipment(title, study.study_instance_uid, objects)

"""Photographs for tests, and DICOM objects that hold them."""

import hashlib
from functools import cache
from io import BytesIO

import numpy as np
import skimage.data
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate


@cache
def _retina(width):
    return Image.fromarray(skimage.data.retina()).resize((width, width), Image.Resampling.LANCZOS)


def healthy_eye(width=1411):
    """scikit-image's `retina` (CC0), a normal left eye. The gate is not tuned on it."""
    return _retina(width).copy()


def encode(image, format="JPEG", **options):
    buffer = BytesIO()
    image.save(buffer, format, **({"quality": 95} if format == "JPEG" else {}) | options)
    return buffer.getvalue()


def as_dicom(*frames, **attributes):
    """An uncompressed Ophthalmic Photography object. An attribute given as None is left out.

    Its UIDs follow from its pixels, so that a seeded mutation meets the same bytes on every run.
    """
    pixels = np.stack([np.asarray(frame) for frame in frames])
    bits = 8 * pixels.itemsize
    digest = hashlib.sha256(pixels.tobytes()).hexdigest()
    values = {
        "SOPClassUID": uid.OphthalmicPhotography8BitImageStorage,
        "SOPInstanceUID": uid.generate_uid(entropy_srcs=[digest, "sop"]),
        "StudyInstanceUID": uid.generate_uid(entropy_srcs=[digest, "study"]),
        "SeriesInstanceUID": uid.generate_uid(entropy_srcs=[digest, "series"]),
        "Modality": "OP",
        "Rows": pixels.shape[1],
        "Columns": pixels.shape[2],
        "NumberOfFrames": len(frames),
        "SamplesPerPixel": 3 if pixels.ndim == 4 else 1,
        "PhotometricInterpretation": "RGB" if pixels.ndim == 4 else "MONOCHROME2",
        "PlanarConfiguration": 0 if pixels.ndim == 4 else None,
        "BitsAllocated": bits,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PixelRepresentation": 0,
        "PixelData": pixels.tobytes(),
    } | attributes
    dataset = Dataset()
    dataset.update({keyword: value for keyword, value in values.items() if value is not None})
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def as_compressed_dicom(image, *streams, syntax=uid.JPEGBaseline8Bit, **attributes):
    """`image` gives the size; each of `streams` is one frame, stored as it is."""
    defaults = {"PhotometricInterpretation": "YBR_FULL_422", "NumberOfFrames": len(streams)}
    dataset = as_dicom(image, **defaults | {"PixelData": encapsulate(list(streams))} | attributes)
    dataset["PixelData"].VR = "OB"
    dataset["PixelData"].is_undefined_length = True
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def save(content, path):
    """Write a data set, an image or bytes."""
    if isinstance(content, Dataset):
        content.save_as(path, enforce_file_format=True)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        content.save(path)
    return path

"""The frames of a JPEG, PNG or TIFF file, upright and on black."""

import math
from functools import partial
from io import BytesIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from laserscar_pacs.imaging.decoding import jpeg
from laserscar_pacs.imaging.decoding.appended import split_pictures, stream_size, without_thumbnails
from laserscar_pacs.imaging.decoding.colour import to_eight_bits
from laserscar_pacs.imaging.decoding.frame import Frame
from laserscar_pacs.imaging.decoding.limits import (
    MAX_FRAME_PIXELS,
    MAX_FRAMES,
    UnreadableError,
    check_limits,
)


def picture_frames(content: bytes) -> list[Frame]:
    """Return every picture in a file but its thumbnails."""
    is_jpeg = content.startswith(jpeg.START)
    return without_thumbnails(_jpeg_frames(content) if is_jpeg else _pages(content))


def _jpeg_frames(content: bytes) -> list[Frame]:
    first, *appended = split_pictures(content)
    layout = jpeg.read_layout(first)
    size = layout.width, layout.height
    frames = [Frame(size, partial(_decode_jpeg, first))] + [
        Frame(stream_size(stream) or size, partial(_decode_appended, stream), appended=True)
        for stream in appended
    ]
    check_limits(*size)
    check_limits(*max((frame.size for frame in frames), key=math.prod), len(frames))
    return frames


def _pages(content: bytes) -> list[Frame]:
    try:
        file = Image.open(BytesIO(content), formats=["PNG", "TIFF"])
    except UnidentifiedImageError:
        raise UnreadableError("the file is not a readable DICOM, JPEG, PNG or TIFF image") from None
    except Image.DecompressionBombError:  # Pillow's own limit, which is above ours
        check_limits(MAX_FRAME_PIXELS + 1, 1)
        raise
    frames, largest = [], file.size
    for index in range(MAX_FRAMES + 1):
        try:
            file.seek(index)
        except EOFError:
            break
        largest = max(largest, file.size, key=math.prod)
        check_limits(*largest, index + 1)
        is_thumbnail = getattr(file, "tag_v2", {}).get(ExifTags.Base.NewSubfileType, 0) & 1
        if not (index and is_thumbnail):
            frames.append(Frame(file.size, partial(_decode_page, file, index)))
    return frames


def _decode_jpeg(content: bytes, shrink: int) -> Image.Image:
    image = jpeg.decode_jpeg(content, shrink)
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _decode_appended(stream: bytes, shrink: int) -> Image.Image:
    jpeg.read_layout(stream)  # raises unless it is a whole JPEG
    return _decode_jpeg(stream, shrink)


def _decode_page(file: Image.Image, index: int, shrink: int) -> Image.Image:
    file.seek(index)
    image = ImageOps.exif_transpose(file)
    if image.mode.startswith("I"):  # 16-bit grey; Pillow narrows 16-bit colour itself
        image = Image.fromarray(to_eight_bits(np.asarray(image).astype(np.uint16), 16))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return image.convert("RGB").reduce(shrink)

"""Pictures of which the networks would see only a part, and harmless ones that resemble them."""

import struct

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from pydicom import Dataset, uid

from laserscar_pacs.imaging.field import find_field, search_copy
from laserscar_pacs.imaging.second_picture import find_second_picture
from laserscar_pacs.imaging.wholeness import find_damage
from laserscar_pacs.rules.triage import DefectKind
from tests.support.bundles import shipped_gate
from tests.support.photographs import as_compressed_dicom, as_dicom, encode, healthy_eye

EYE = ImageOps.expand(healthy_eye(400), (100, 0))
OTHER = ImageOps.mirror(EYE)
UNSEEN = (DefectKind.SECOND_PICTURE, DefectKind.DAMAGED, DefectKind.UNDECODABLE)


def kinds(photographs):
    return [p.defect and p.defect.kind for p in photographs]


def difference(one, other):
    return np.abs(one.crop.astype(int) - other.crop).mean()


def pasted(image, part, at, size=None):
    canvas = Image.new("RGB", size or image.size)
    canvas.paste(image)
    canvas.paste(part, at)
    return canvas


def dimmed(image, factor):
    return ImageEnhance.Brightness(image).enhance(factor)


HALF = EYE.crop((190, 0, 410, 400))
TWO_PICTURES = {
    "side by side": pasted(EYE, OTHER, (600, 0), (1200, 400)),
    "one above the other": pasted(EYE, OTHER, (0, 400), (600, 800)),
    "touching": pasted(healthy_eye(400), healthy_eye(400), (390, 0), (790, 400)),
    "one of them dim": pasted(EYE, dimmed(OTHER, 0.4), (600, 0), (1200, 400)),
    "two halves of a stereo camera": pasted(HALF, HALF, (220, 0), (440, 400)),
    "inset beside the field": pasted(EYE, healthy_eye(90), (505, 5)),
    "inset over the rim": pasted(EYE, OTHER.reduce(3), (400, 267)),
    "inset within the field": pasted(EYE, OTHER.reduce(4), (240, 220)),
}


@pytest.mark.parametrize("name", TWO_PICTURES)
def test_two_photographs_in_one_frame_are_doubted(read, name):
    assert kinds(read(encode(TWO_PICTURES[name]))) == [DefectKind.SECOND_PICTURE]


def captioned(colour, size):
    image = EYE.copy()
    ImageDraw.Draw(image).text((4, 4), "DOE, JANE\nOS 45 deg", colour, font_size=size)
    return image


def under_a_lid(share, lid_colour=None):
    lid = Image.new("L", EYE.size)
    ImageDraw.Draw(lid).ellipse((-200, -400, 800, 400 * share), 255)
    cover = Image.new("RGB", EYE.size, lid_colour) if lid_colour else dimmed(EYE, 0.05)
    return Image.composite(cover, EYE, lid.filter(ImageFilter.GaussianBlur(8)))


def crossed_by_a_shadow():
    """A small pupil's shadow, lit but with no colour, leaves two patches of retina."""
    patches = Image.new("L", EYE.size)
    for left in (105, 310):
        ImageDraw.Draw(patches).ellipse((left, 85, left + 185, 315), 255)
    grey = EYE.getchannel("R").point(lambda level: 35 * (level > 25)).convert("RGB")
    return Image.composite(EYE, grey, patches.filter(ImageFilter.GaussianBlur(10)))


ONE_PICTURE = {
    "a shadow across it": crossed_by_a_shadow(),
    "white caption": captioned("white", 12),
    "orange caption": captioned("orange", 20),
    "logo": pasted(EYE, Image.new("RGB", (60, 60), "orangered"), (530, 10)),
    "cut alike at top and bottom": ImageOps.expand(EYE.crop((0, 45, 600, 355)), (0, 45)),
    "dark": dimmed(EYE, 0.15),
    "blurred": EYE.filter(ImageFilter.GaussianBlur(6)),
    "half a blink": under_a_lid(0.5),
    "half a blink in the flash": under_a_lid(0.6, (200, 140, 110)),
    "blink": under_a_lid(1.1),
}


@pytest.mark.parametrize("name", ONE_PICTURE)
def test_captions_and_poor_attempts_hide_nothing(name):
    image = ONE_PICTURE[name]
    small, field = search_copy(image), find_field(image)
    assert (find_second_picture(small, field), find_damage(small, field)) == (None, None)


def wavelet(image, **options):
    return encode(image, "JPEG2000", **{"no_jp2": True, "quality_layers": [10]} | options)


APPENDED = {
    "MPO": lambda second: encode(EYE.copy(), "MPO", save_all=True, append_images=[second.copy()]),
    "joined": lambda second: encode(EYE) + encode(second),
    "joined after padding": lambda second: encode(EYE) + bytes(7) + encode(second),
}


@pytest.mark.parametrize("name", APPENDED)
@pytest.mark.parametrize("wrap", [bytes, lambda stream: as_compressed_dicom(EYE, stream)])
def test_an_appended_picture_is_judged_and_a_thumbnail_is_not(read, name, wrap):
    _, second = read(wrap(APPENDED[name](OTHER)))
    assert difference(second, read(OTHER)[0]) < 2
    assert kinds(read(wrap(APPENDED[name](EYE.reduce(4)))))[1:] == []
    _, too_small = read(wrap(APPENDED[name](OTHER.reduce(4))))
    assert shipped_gate().inspect(too_small).defect.kind is DefectKind.SECOND_PICTURE


def test_an_appended_jpeg_2000_is_judged(read):
    dataset = as_compressed_dicom(
        EYE, wavelet(EYE) + wavelet(OTHER), syntax=uid.JPEG2000, PhotometricInterpretation="RGB"
    )
    assert difference(read(dataset)[1], read(OTHER)[0]) < 2


@pytest.mark.parametrize("second", [encode(OTHER)[:9000], encode(OTHER, "PNG")], ids=["cut", "PNG"])
def test_an_appended_picture_that_cannot_be_read_is_doubted(read, second):
    assert kinds(read(encode(EYE) + second))[1] in UNSEEN


def test_thumbnails_in_headers_and_a_makers_trailer_are_no_pictures(read):
    thumbnail = encode(OTHER.reduce(4))
    icon = Dataset()
    icon.Rows, icon.Columns = 64, 64
    icon.add_new("PixelData", "OB", healthy_eye(64).tobytes())
    stream = encode(EYE, exif=b"Exif\0\0" + thumbnail) + np.random.default_rng(0).bytes(5000)
    assert kinds(read(as_compressed_dicom(EYE, stream, IconImageSequence=[icon]))) == [None]


@pytest.mark.parametrize("stated", [None, 1, 2])
def test_half_a_second_frame_is_a_lost_frame(read, stated):
    pixels = EYE.tobytes() + OTHER.tobytes()[:300_000]
    dataset = as_dicom(EYE, NumberOfFrames=stated, PixelData=pixels)
    assert kinds(read(dataset)) == [None, DefectKind.DAMAGED]


def measured(spacing):
    measures, group = Dataset(), Dataset()
    measures.PixelSpacing, group.PixelMeasuresSequence = spacing, [measures]
    return [group]


LARGE = ImageOps.expand(healthy_eye(600), (100, 0))
TALL, WIDE = LARGE.resize((800, 300)), LARGE.resize((400, 600))
UNEQUAL_PIXELS = {
    "tall": as_dicom(TALL, PixelAspectRatio=[2, 1]),
    "wide": as_dicom(WIDE, PixelAspectRatio=[1, 2]),
    "slightly tall": as_dicom(LARGE.resize((800, 540)), PixelAspectRatio=[10, 9]),
    "spacing": as_dicom(TALL, PixelSpacing=[0.02, 0.01]),
    "spacing of frames": as_dicom(TALL, SharedFunctionalGroupsSequence=measured([0.02, 0.01])),
    "JPEG density": encode(TALL, dpi=(144, 72)),
    "the frame's shape by mistake": as_dicom(LARGE, PixelAspectRatio=[3, 4]),
    "nonsense": as_dicom(LARGE, PixelAspectRatio=[0, 1]),
}


@pytest.mark.parametrize("name", UNEQUAL_PIXELS)
def test_pixels_are_made_square(read, name):
    (photograph,) = read(UNEQUAL_PIXELS[name])
    assert photograph.defect is None
    assert difference(photograph, read(LARGE)[0]) < 3


@pytest.mark.parametrize("image", [TALL, WIDE, LARGE.resize((800, 420))], ids=range(3))
def test_a_squeezed_picture_that_does_not_say_so_is_doubted(read, image):
    assert kinds(read(as_dicom(image))) == [DefectKind.DAMAGED]


def zeroed(data, start, length):
    at = round(start * len(data))
    return data[:at] + bytes(len(data[at : at + length])) + data[at + length :]


@pytest.mark.parametrize(
    "options", [{}, {"tile_size": (256, 256)}, {"no_jp2": False, "quality_layers": [80, 30, 10]}]
)
def test_jpeg_2000_with_zeros_is_refused(read, options):
    stream = wavelet(EYE, **options)
    tail = zeroed(stream, 0.8, len(stream))
    damaged = [*(zeroed(stream, at, 4096) for at in (0.1, 0.5)), tail, tail[:-2] + b"\xff\xd9"]
    (whole,), *rest = (
        read(as_compressed_dicom(EYE, each, syntax=uid.JPEG2000, PhotometricInterpretation="RGB"))
        for each in [stream, *damaged]
    )
    assert whole.defect is None
    assert [kinds(each) for each in rest] == [[DefectKind.DAMAGED]] * 4


@pytest.mark.parametrize("options", [{}, {"restart_marker_rows": 1}, {"optimize": True}])
def test_jpeg_with_zeros_is_refused(read, options):
    assert kinds(read(zeroed(encode(EYE, **options), 0.5, 4096))) == [DefectKind.DAMAGED]


@pytest.mark.parametrize("planar", [0, 1])
@pytest.mark.parametrize(("start", "share"), [(0.9, 0.1), (0, 0.1), (0.45, 0.1), (0.5, 0.5)])
def test_zeroed_rows_are_refused(read, start, share, planar):
    pixels = np.asarray(EYE).transpose((2, 0, 1) if planar else (0, 1, 2)).tobytes()
    pixels = zeroed(pixels, start, round(share * len(pixels)))
    dataset = as_dicom(EYE, PlanarConfiguration=planar, PixelData=pixels)
    (kind,) = kinds(read(dataset))
    assert kind is DefectKind.DAMAGED or (0 < start < 0.9 and kind is DefectKind.SECOND_PICTURE)


def test_a_grey_corner_and_a_trailer_do_not_mean_cut_short(read):
    image = pasted(EYE, Image.new("RGB", (32, 32), (128, 128, 128)), (568, 368))
    assert kinds(read(encode(image) + b"trailer \xff\xd9")) == [None]


def linear_profile():
    """sRGB's own profile, with a gamma of 1 in place of its tone curve."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    at = profile.index(b"para")
    return profile[: at + 8] + struct.pack(">HHI", 0, 0, 1 << 16) + profile[at + 16 :]


def test_a_linear_profile_is_applied_and_an_ordinary_one_is_not(read):
    levels = np.asarray(EYE) / 255
    light = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    linear, (plain,) = Image.fromarray(np.rint(255 * light).astype(np.uint8)), read(EYE)
    for content in (
        as_dicom(linear, ICCProfile=linear_profile()),
        encode(linear, "PNG", icc_profile=linear_profile()),
        as_compressed_dicom(linear, encode(linear, icc_profile=linear_profile())),
    ):
        (photograph,) = read(content)
        assert photograph.defect is None
        assert difference(photograph, plain) < 3
    for profile in (ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), b"junk"):
        assert difference(read(as_dicom(EYE, ICCProfile=profile))[0], plain) == 0

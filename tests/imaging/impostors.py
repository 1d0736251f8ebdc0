"""Images that must never be cleared, each made from a photograph of an eye or drawn."""

from io import BytesIO

import numpy as np
import skimage.data
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from scipy import ndimage

from laserscar_pacs.imaging.field import crop_field, find_field
from tests.support.photographs import encode


def picture(array):
    return Image.fromarray(np.clip(np.rint(array), 0, 255).astype(np.uint8)).convert("RGB")


def lossy(image, quality=85):
    return Image.open(BytesIO(encode(image, quality=quality)))


def disc(eye, width):
    return Image.fromarray(crop_field(eye, find_field(eye), width))


def in_aperture(image, width=600, surround="black"):
    mask = Image.new("L", (width, width))
    ImageDraw.Draw(mask).ellipse((10, 10, width - 10, width - 10), fill=255)
    square = ImageOps.fit(image.convert("RGB"), mask.size)
    return Image.composite(square, Image.new("RGB", mask.size, surround), mask)


def mixed(eye, *rows):
    return picture(np.asarray(eye) @ np.array(rows).T)


def grey(eye):
    return eye.convert("L").convert("RGB")


def tinted(eye, colour, channel="L"):
    plane = eye.convert("L") if channel == "L" else eye.getchannel(channel)
    return lossy(picture(np.asarray(plane)[..., None] * np.array(colour)))


def reordered(eye, order):
    return Image.merge("RGB", [eye.getchannel(channel) for channel in order])


def angiogram(eye):
    green = np.asarray(eye.getchannel("G"), float)
    return picture((np.asarray(eye).max(axis=2) > 25) * (255 - 1.5 * green))


def blurred(eye, share):
    """The Gaussian's sigma is `share` of the field's width."""
    left, _, right, _ = find_field(eye).box
    return eye.filter(ImageFilter.GaussianBlur(share * (right - left) * eye.width))


def noisy(eye, sigma, channels=3):
    noise = np.random.default_rng(0).normal(0, sigma, (eye.height, eye.width, channels))
    return picture(np.asarray(eye) + noise)


def speckled(eye, share):
    chance = np.random.default_rng(0).random((eye.height, eye.width, 1))
    return picture(np.where(chance < share, 255 * (chance < share / 2), np.asarray(eye)))


def exposed(eye, median):
    """Scaled until the median of the field's brightest channel would be `median`."""
    light = np.asarray(disc(eye, 64)).max(axis=2)
    return ImageEnhance.Brightness(eye).enhance(median / np.median(light[light > 0]))


def painted_below(eye, share, colour):
    eye = eye.copy()
    eye.paste(colour, (0, round(share * eye.height), *eye.size))
    return eye


def shadowed(eye, share):
    light = np.clip((np.linspace(0, 1, eye.width) - share) * 10, 0.04, 1)
    return picture(np.asarray(eye) * light[:, None])


def montage(eye, places, width=400):
    field = disc(eye, width)
    size = (np.max(places, axis=0) * width).astype(int) + width + 20
    canvas = Image.new("RGB", tuple(size.tolist()))
    for turn, (x, y) in enumerate(places):
        part = field.rotate(90 * turn)
        mask = part.getchannel("R").point(lambda value: 255 * (value > 0))
        canvas.paste(part, (10 + int(x * width), 10 + int(y * width)), mask)
    return canvas


def ring(count, radius):
    angles = np.arange(count) * 2 * np.pi / count
    return [*(radius * (1 + np.column_stack([np.cos(angles), np.sin(angles)]))), (radius, radius)]


def two_lasers(eye):
    """Scanning widefield cameras have a red and a green laser, and no blue."""
    return mixed(eye, (0.65, 0, 0), (0, 1.4, 0), (0, 0, 0))


def page(background="white", ink="black", size=(1000, 750)):
    canvas = Image.new("RGB", size, background)
    draw = ImageDraw.Draw(canvas)
    draw.rectangle((0, 0, size[0], 40), fill=(40, 70, 130))
    for y in range(70, size[1] - 30, 28):
        draw.text(
            (30, y), f"Screening visit {y}: acuity 6/9, pupils dilated. " * 2, ink, font_size=16
        )
    return canvas


def screenshot(eye, width, background="white", ink="black"):
    canvas = page(background, ink)
    canvas.paste(disc(eye, width), (canvas.width - width - 20, 60))
    return canvas


def tomogram(colours=None):
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:500, :760]
    depth = y - 200 - 40 * np.exp(-(((x - 380) / 60) ** 2))
    layers = sum(a * np.exp(-(((depth - at) / w) ** 2)) for at, w, a in LAYERS)
    scan = picture((12 + layers) * rng.gamma(6, 1 / 6, y.shape)).convert("L")
    return ImageOps.colorize(scan, "black", *colours) if colours else scan.convert("RGB")


LAYERS = [(0, 8, 170), (35, 22, 90), (80, 10, 70), (115, 7, 220), (150, 30, 70)]


def outer_eye(iris, pupil=(8, 6, 6), skin=(205, 140, 105), zoom=1.0, lashes=True, soft=1.5):
    rng = np.random.default_rng(0)
    y, x = (np.mgrid[:600, :800] - np.array([300, 400])[:, None, None]) / zoom
    radius, lid = np.hypot(x, y), 150 * (1 - (x / 340) ** 2)
    fibres = 1 + 0.15 * np.sin(60 * np.arctan2(y, x))[..., None]
    pixels = np.where((radius < 135)[..., None], fibres * iris, (232, 215, 200))
    pixels[radius < 55] = pupil
    pixels[np.hypot(x - 25, y + 25) < 9] = 255
    pixels[np.abs(y) > lid] = skin
    texture = 1 + ndimage.gaussian_filter(rng.normal(0, 0.25, x.shape), 2)
    image = picture(pixels * (texture * (1 - 0.25 * (radius * zoom / 500) ** 2))[..., None])
    for at in range(-280, 280, 14) if lashes else ():
        root = np.array([at, -150 * (1 - (at / 340) ** 2)])
        line = np.array([root, root + np.array([at / 8, -45])]) * zoom + (400, 300)
        ImageDraw.Draw(image).line(line.ravel().tolist(), (30, 20, 15), 2)
    return image.filter(ImageFilter.GaussianBlur(soft))


def sample(name):
    return picture(getattr(skimage.data, name)())


def flat(colour):
    return Image.new("RGB", (640, 480), colour)


def clouds(sigma, colour=(170, 80, 40)):
    noise = ndimage.gaussian_filter(
        np.random.default_rng(0).normal(size=(600, 600, 3)), (sigma, sigma, 0)
    )
    return picture(np.array(colour) * (1 + 0.12 * noise / noise.std()))


FROM_AN_EYE = {
    "grey": grey,
    "grey with sensor noise": lambda eye: noisy(grey(eye), 3),
    "green channel as grey": lambda eye: reordered(eye, "GGG"),
    "infrared": lambda eye: reordered(eye, "RRR"),
    "angiogram": angiogram,
    "green only": lambda eye: tinted(eye, (0, 1, 0), "G"),
    "red only": lambda eye: tinted(eye, (1, 0, 0), "R"),
    "red removed": lambda eye: mixed(eye, (0, 0, 0), (0, 1, 0), (0, 0, 1)),
    "red weakened": lambda eye: mixed(eye, (0.2, 0, 0), (0, 1, 0), (0, 0, 1)),
    "red replaced by green": lambda eye: reordered(eye, "GGB"),
    "green removed": lambda eye: mixed(eye, (1, 0, 0), (0, 0, 0), (0, 0, 1)),
    "sepia": lambda eye: tinted(eye, (1.2, 0.95, 0.7)),
    "orange tint": lambda eye: tinted(eye, (1.7, 0.85, 0.4), "G"),
    "heat map": lambda eye: lossy(ImageOps.colorize(eye.convert("L"), "black", "white", "#d06020")),
    "tinted angiogram": lambda eye: tinted(angiogram(eye), (1.2, 0.7, 0.3)),
    **{
        order: lambda eye, order=order: reordered(eye, order)
        for order in ("BGR", "GRB", "RBG", "GBR", "BRG")
    },
    "negative": ImageOps.invert,
    "YCbCr shown as RGB": lambda eye: Image.merge("RGB", eye.convert("YCbCr").split()),
    "converted twice": lambda eye: Image.merge("YCbCr", eye.split()).convert("RGB"),
    "two lasers": two_lasers,
    "wide oval": lambda eye: ImageOps.expand(disc(eye, 600).resize((800, 560)), 20),
    "pair": lambda eye: montage(eye, [(0, 0), (1.03, 0)]),
    "two fields": lambda eye: montage(eye, [(0, 0), (0.45, 0)]),
    "three fields": lambda eye: montage(eye, [(0, 0), (0.6, 0), (0.3, 0.5)]),
    "four in a grid": lambda eye: montage(eye, [(0, 0), (1, 0), (0, 1), (1, 1)]),
    "five fields": lambda eye: montage(eye, ring(4, 0.55)),
    "seven fields": lambda eye: montage(eye, ring(6, 0.6)),
    "nine fields": lambda eye: montage(eye, ring(8, 0.55)),
    "screenshot with a thumbnail": lambda eye: screenshot(eye, 250),
    "screenshot with a large picture": lambda eye: screenshot(eye, 620),
    "dark screenshot": lambda eye: screenshot(eye, 420, "black", "white"),
    "grey screenshot": lambda eye: screenshot(eye, 500, (45, 45, 48), "silver"),
    "thumbnail": lambda eye: disc(eye, 128),
    "dark": lambda eye: exposed(eye, 20),
    "dark and noisy": lambda eye: noisy(exposed(eye, 20), 5),
    "overexposed": lambda eye: exposed(eye, 1200),
    "washed out": lambda eye: Image.blend(eye, Image.new("RGB", eye.size, "white"), 0.88),
    "half in shadow": lambda eye: shadowed(eye, 0.55),
    "blurred": lambda eye: blurred(eye, 0.008),
    "very blurred": lambda eye: blurred(eye, 0.02),
    "blurred and grainy": lambda eye: lossy(noisy(blurred(eye, 0.015), 4)),
    "noisy": lambda eye: noisy(eye, 40),
    "noisy in brightness": lambda eye: noisy(eye, 40, 1),
    "speckled": lambda eye: speckled(eye, 0.1),
    "lower half black": lambda eye: painted_below(eye, 0.5, (0, 0, 0)),
    "lowest quarter black": lambda eye: painted_below(eye, 0.72, (0, 0, 0)),
    "lower half grey": lambda eye: painted_below(eye, 0.5, (128, 128, 128)),
    "lowest quarter grey": lambda eye: painted_below(eye, 0.75, (128, 128, 128)),
}

OUTER_EYES = {
    "brown eye": lambda: outer_eye((95, 55, 30)),
    "blue eye": lambda: outer_eye((90, 125, 160), lashes=False),
    "close eye": lambda: outer_eye((140, 80, 35), zoom=1.9),
    "soft eye": lambda: outer_eye((120, 70, 35), skin=(190, 100, 55), lashes=False, soft=4),
    "red reflex": lambda: outer_eye((70, 40, 25), (215, 90, 35), (120, 70, 45), zoom=1.6),
}
SCENES = {
    **OUTER_EYES,
    **{
        name: lambda name=name: sample(name)
        for name in ("astronaut", "chelsea", "coffee", "rocket", "immunohistochemistry", "camera")
    },
    "face": lambda: sample("astronaut").crop((170, 70, 280, 180)).resize((600, 600)),
    "tomogram": tomogram,
    "coloured tomogram": lambda: tomogram(("yellow", "red")),
    "white noise": lambda: picture(np.random.default_rng(0).integers(256, size=(600, 600, 3))),
    "orange noise": lambda: noisy(flat((180, 85, 40)), 12),
    "orange mottle": lambda: clouds(3),
    "orange clouds": lambda: clouds(20),
    **{name: lambda name=name: flat(name) for name in ("black", "white", "grey", "chocolate")},
}
DRAWN = {
    **SCENES,
    **{
        f"{name} in an aperture": lambda make=make: in_aperture(make())
        for name, make in SCENES.items()
    },
    "page": page,
    "dark page": lambda: page("black", "white"),
    "scanned page": lambda: sample("page"),
}

"""One photograph in every encoding. DCMTK and GDCM make what they can: neither reads it back."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from pydicom import dcmread, uid

from tests.support.photographs import as_compressed_dicom, as_dicom, encode, save


def without_segment(stream, marker):
    at = stream.index(marker)
    return stream[:at] + stream[at + 2 + int.from_bytes(stream[at + 2 : at + 4]) :]


def unmarked(stream):
    """Neither JFIF's nor Adobe's segment, and the components numbered instead of named."""
    stream = without_segment(stream, stream[2:4])
    stream = stream.replace(b"R\x11\0G\x11\0B\x11\0", b"\1\x11\0\2\x11\0\3\x11\0", 1)
    return stream.replace(b"\3R\0G\0B\0", b"\3\1\0\2\0\3\0", 1)


def adobe_ycbcr(stream):
    return stream[:2] + b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0\1" + unmarked(stream)[2:]


def deep(image, bits):
    return np.rint(np.asarray(image) * ((2**bits - 1) / 255)).astype(np.uint16)


def twelve_bit(image):
    sop_class = uid.OphthalmicPhotography16BitImageStorage
    return as_dicom(deep(image, 12), BitsStored=12, HighBit=11, SOPClassUID=sop_class)


def ybr_422(image):
    y, cb, cr = np.asarray(image.convert("YCbCr")).reshape(-1, 2, 3).transpose(2, 0, 1)
    packed = np.column_stack([y, cb.mean(axis=1).round(), cr.mean(axis=1).round()])
    pixels = packed.astype(np.uint8).tobytes()
    return as_dicom(image, PhotometricInterpretation="YBR_FULL_422", PixelData=pixels)


def palette(image, scale=257):
    indexed = image.quantize(256, Image.Quantize.MEDIANCUT, kmeans=0)
    table = np.resize(indexed.getpalette(), (256, 3)).astype(np.uint16) * scale
    dataset = as_dicom(np.asarray(indexed), PhotometricInterpretation="PALETTE COLOR")
    for colour, entries in zip(("Red", "Green", "Blue"), table.T, strict=True):
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(f"{colour}PaletteColorLookupTableData", "OW", entries.tobytes())
    return dataset


def jpeg(label="YBR_FULL_422", edit=bytes, syntax=uid.JPEGBaseline8Bit, **options):
    return lambda image: as_compressed_dicom(
        image, edit(encode(image, **options)), syntax=syntax, PhotometricInterpretation=label
    )


def jpeg_2000(label, **options):
    def make(image):
        stream = encode(image, "JPEG2000", **{"no_jp2": True, "mct": 1} | options)
        return as_compressed_dicom(
            image, stream, syntax=uid.JPEG2000, PhotometricInterpretation=label
        )

    return make


def labelled(label, mode="RGB"):
    return lambda image: as_dicom(image.convert(mode), PhotometricInterpretation=label)


def planar(image):
    planes = np.asarray(image).transpose(2, 0, 1).tobytes()
    return as_dicom(image, PlanarConfiguration=1, PixelData=planes)


@dataclass(frozen=True)
class Converted:
    """`source`'s object, passed through a program; `label` then replaces its colour label."""

    command: str
    source: object = as_dicom
    label: str | None = None

    def write(self, image, path: Path, program):
        name, *options = self.command.split()
        source = save(self.source(image), path.with_name("source"))
        subprocess.run([program(name), *options, source, path], check=True, capture_output=True)
        if self.label:
            dataset = dcmread(path)
            dataset.PhotometricInterpretation = self.label
            dataset.save_as(path)
        return path


@dataclass(frozen=True)
class HighThroughput:
    """HTJ2K by OpenJPH, since neither DCMTK nor GDCM writes it."""

    syntax: str
    label: str
    options: str

    def write(self, image, path: Path, program):
        source, stream = save(image, path.with_suffix(".ppm")), path.with_suffix(".j2c")
        command = [program("ojph_compress"), "-i", source, "-o", stream, *self.options.split()]
        subprocess.run(command, check=True, capture_output=True)
        dataset = as_compressed_dicom(
            image, stream.read_bytes(), syntax=self.syntax, PhotometricInterpretation=self.label
        )
        return save(dataset, path)


def write(name, image, folder, program):
    make, path = ENCODINGS[name], folder / "image"
    if isinstance(make, Converted | HighThroughput):
        return make.write(image, path, program)
    return save(make(image), path)


ENCODINGS = {
    "explicit": as_dicom,
    "implicit": Converted("dcmconv +ti"),
    "big-endian": Converted("dcmconv +tb"),
    "big-endian 12-bit": Converted("dcmconv +tb", twelve_bit),
    "big-endian palette": Converted("dcmconv +tb", palette),
    "bare data set": Converted("dcmconv -F +ti"),
    "planar": planar,
    "YBR_FULL": labelled("YBR_FULL", "YCbCr"),
    "YBR_FULL_422": ybr_422,
    "YBR_FULL labelled 422": labelled("YBR_FULL_422", "YCbCr"),
    "YBR_FULL labelled RGB": labelled("RGB", "YCbCr"),
    "RGB labelled 422": labelled("YBR_FULL_422"),
    "palette": palette,
    "palette of 8 bits in 16": lambda image: palette(image, 1),
    "palette by DCMTK": Converted("dcmquant +pc 4096"),
    "12 bits in 16": twelve_bit,
    "12 bits with overlay bits above": lambda image: as_dicom(
        deep(image, 12) | 0xA000, BitsStored=12, HighBit=11
    ),
    "12 high bits in 16": lambda image: as_dicom(deep(image, 12) << 4, BitsStored=12, HighBit=15),
    "16 bits": lambda image: as_dicom(deep(image, 16)),
    "JPEG 4:2:0": jpeg(subsampling="4:2:0"),
    "JPEG 4:2:2": Converted("dcmcjpeg +eb +q 95"),
    "JPEG 4:4:4": Converted("dcmcjpeg +eb +q 95 +s4"),
    "JPEG in fragments": Converted("dcmcjpeg +eb +q 95 +fs 8 -ot"),
    "JPEG with restarts": jpeg(restart_marker_rows=1),
    "JPEG RGB": Converted("dcmcjpeg +eb +q 95 +cr +s4"),
    "JPEG RGB labelled 422": jpeg(keep_rgb=True),
    "JPEG RGB unmarked": jpeg("RGB", unmarked, keep_rgb=True),
    "JPEG RGB unmarked, labelled 422": jpeg(edit=unmarked, keep_rgb=True),
    "JPEG labelled RGB": jpeg("RGB"),
    "JPEG unmarked": jpeg(edit=unmarked),
    "JPEG unmarked, labelled RGB": jpeg("RGB", unmarked),
    "JPEG Adobe": jpeg(edit=adobe_ycbcr),
    "JPEG Adobe, labelled RGB": jpeg("RGB", adobe_ycbcr),
    "JPEG labelled lossless": jpeg(syntax=uid.JPEGLosslessSV1),
    "JPEG extended": Converted("dcmcjpeg +ee +q 95"),
    "JPEG extended 12-bit": Converted("dcmcjpeg +ee +bt +q 95", twelve_bit),
    "JPEG progressive": Converted("dcmcjpeg +ep +q 95 +un"),
    "JPEG progressive labelled baseline": jpeg(progressive=True),
    "JPEG lossless": Converted("dcmcjpeg +el"),
    "JPEG lossless SV1": Converted("dcmcjpeg +e1"),
    "JPEG lossless by GDCM": Converted("gdcmconv --jpeg"),
    "JPEG lossless 12-bit": Converted("dcmcjpeg +e1", twelve_bit),
    "JPEG lossless YBR": Converted("dcmcjpeg +e1", labelled("YBR_FULL", "YCbCr")),
    "JPEG lossless labelled YBR": Converted("dcmcjpeg +e1", label="YBR_FULL"),
    "JPEG lossless palette": Converted("dcmcjpeg +e1", palette),
    "JPEG-LS": Converted("dcmcjpls"),
    "JPEG-LS by sample": Converted("dcmcjpls +is"),
    "JPEG-LS by plane": Converted("dcmcjpls +in"),
    "JPEG-LS near-lossless": Converted("dcmcjpls +en +md 1"),
    "JPEG-LS 12-bit": Converted("dcmcjpls", twelve_bit),
    "JPEG-LS by GDCM": Converted("gdcmconv --jpegls"),
    "JPEG 2000 by GDCM": Converted("gdcmconv --j2k"),
    "JPEG 2000 12-bit": Converted("gdcmconv --j2k", twelve_bit),
    "JPEG 2000 RCT": jpeg_2000("YBR_RCT", tile_size=(256, 256)),
    "JPEG 2000 ICT": jpeg_2000("YBR_ICT", irreversible=True, quality_layers=[10]),
    "JPEG 2000 labelled 422": jpeg_2000("YBR_FULL_422"),
    "JPEG 2000 in a JP2 file": jpeg_2000("RGB", no_jp2=False),
    "HTJ2K lossless": HighThroughput(uid.HTJ2KLossless, "YBR_RCT", "-reversible true"),
    "HTJ2K": HighThroughput(uid.HTJ2K, "YBR_ICT", "-qstep 0.005"),
    "RLE": Converted("dcmcrle"),
    "RLE 12-bit": Converted("dcmcrle", twelve_bit),
    "RLE YBR by GDCM": Converted("gdcmconv --rle", labelled("YBR_FULL", "YCbCr")),
    "VL Photographic": Converted("img2dcm -vlp", encode),
    "Secondary Capture": Converted("img2dcm -sc", encode),
    "JPEG file": encode,
    "CMYK JPEG file": lambda image: encode(image.convert("CMYK")),
    "PNG file": lambda image: encode(image, "PNG", compress_level=1),
    "TIFF file": lambda image: encode(image, "TIFF", compression="tiff_lzw"),
    "CMYK TIFF file": lambda image: encode(image.convert("CMYK"), "TIFF"),
}

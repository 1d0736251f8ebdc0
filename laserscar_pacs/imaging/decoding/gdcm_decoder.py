"""A program that decodes one JPEG-LS, lossless or 12-bit JPEG, from standard input to output.

GDCM aborts its process on some malformed streams, and reports others only on standard error,
so it gets a process of its own.
"""

import sys

import gdcm  # type: ignore[import-untyped]


def decode(stream: bytes, syntax: str, width: int, height: int, samples: int, bits: int) -> bytes:
    fragment = gdcm.Fragment()
    fragment.SetByteStringValue(stream + b"\0" * (len(stream) % 2))
    fragments = gdcm.SequenceOfFragments.New()
    fragments.AddFragment(fragment)
    element = gdcm.DataElement(gdcm.Tag(0x7FE0, 0x0010))
    element.SetValue(fragments.__ref__())

    colours = gdcm.PhotometricInterpretation
    image = gdcm.Image()
    image.SetNumberOfDimensions(2)
    image.SetDimensions((width, height, 1))
    image.SetDataElement(element)
    image.SetPhotometricInterpretation(colours(colours.RGB if samples > 1 else colours.MONOCHROME2))
    image.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.GetTSType(syntax)))
    image.SetPixelFormat(gdcm.PixelFormat(samples, 8 if bits <= 8 else 16, bits, bits - 1, 0))
    pixels: str = image.GetBuffer() or ""
    return pixels.encode("utf-8", "surrogateescape")


if __name__ == "__main__":
    print("ready", flush=True)
    sys.stdout.buffer.write(decode(sys.stdin.buffer.read(), sys.argv[1], *map(int, sys.argv[2:])))

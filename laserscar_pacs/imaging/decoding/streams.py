"""Decoders for the compressed frames that Pillow cannot read. Each gives the samples as stored."""

import io
import signal
import struct
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from openjpeg.utils import decode
from pydicom import uid

from laserscar_pacs.errors import DeviceError
from laserscar_pacs.imaging.decoding.jpeg import JPEG_LS, LOSSLESS, Layout
from laserscar_pacs.imaging.decoding.limits import CutShortError, UnreadableError

DECODER_SECONDS = 300
QUICK_PIXELS = 1_000_000  # these decode in about the time that a process takes to start
# Near-lossless covers lossless, and the stream says which it is.
GDCM_SYNTAXES = {LOSSLESS: uid.JPEGLossless, JPEG_LS: uid.JPEGLSNearLossless}


def rle_length(stream: bytes) -> int:
    """Return the number of bytes that an RLE frame expands to, which it does not state."""
    count, *starts = struct.unpack_from("<16I", stream)
    length = 0
    for position, end in pairwise([*sorted(starts[:count]), len(stream)]):
        while position < end - 1:
            code = stream[position]
            if code < 128:  # so many literal bytes
                length, position = length + code + 1, position + code + 2
            elif code > 128:  # one byte, repeated
                length, position = length + 257 - code, position + 2
            else:
                position += 1
    return length


def decode_jpeg_2000(codestream: bytes, layout: Layout) -> NDArray[Any]:
    if layout.width * layout.height <= QUICK_PIXELS:
        return np.asarray(decode(codestream))
    samples, _ = _in_a_process("jpeg_2000_decoder.py", codestream)
    return np.asarray(np.load(io.BytesIO(samples), allow_pickle=False))


def decode_with_gdcm(stream: bytes, layout: Layout) -> NDArray[Any]:
    syntax = GDCM_SYNTAXES.get(layout.process, uid.JPEGExtended12Bit)
    shape = layout.width, layout.height, layout.components, layout.precision
    pixels, complaints = _in_a_process("gdcm_decoder.py", stream, syntax, *map(str, shape))
    if not pixels or b"Corrupt" in complaints:  # of a bad JPEG-LS stream it says nothing
        raise UnreadableError("the JPEG data is malformed")
    samples = np.frombuffer(pixels, np.uint8 if layout.precision <= 8 else np.uint16)
    return samples.reshape(layout.height, layout.width, layout.components)


def _in_a_process(program: str, stream: bytes, *arguments: str) -> tuple[bytes, bytes]:
    """Run a decoder program on a stream, and return its standard output and standard error."""
    try:
        child = subprocess.run(
            [sys.executable, "-P", Path(__file__).with_name(program), *arguments],
            input=stream,
            capture_output=True,
            timeout=DECODER_SECONDS,
            start_new_session=True,  # a Ctrl-C meant for the node must not look like bad data
        )
    except OSError as error:
        raise DeviceError("a JPEG decoder could not be started") from error
    except subprocess.TimeoutExpired:  # trying it for ever would hold up every other image
        raise UnreadableError("decoding the image takes too long") from None
    ready, _, output = child.stdout.partition(b"\n")
    if b"MemoryError" in child.stderr or b"bad_alloc" in child.stderr:
        raise MemoryError
    if not ready or -child.returncode in (signal.SIGKILL, signal.SIGTERM):
        raise DeviceError("a JPEG decoder did not run; try `laserscar doctor`")
    if b"premature end" in child.stderr.lower():
        raise CutShortError
    if child.returncode:
        raise UnreadableError("the JPEG data is malformed")
    return output, child.stderr

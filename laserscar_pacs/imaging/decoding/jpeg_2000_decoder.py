"""A program that decodes one JPEG 2000 codestream, from standard input to a .npy on its output.

OpenJPEG stops every other thread while it works, and that would let leases run out.
"""

import io
import sys

import numpy as np
from openjpeg.utils import decode

if __name__ == "__main__":
    print("ready", flush=True)
    file = io.BytesIO()
    np.save(file, decode(sys.stdin.buffer.read()), allow_pickle=False)
    sys.stdout.buffer.write(file.getbuffer())

"""A time of day that can be set for chosen processes. The machine's own clock is never touched."""

import ctypes
import mmap
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from tests.support.programs import find_program


@contextmanager
def shifted_clock():
    """A process started with `environment` is `seconds.value` ahead of the true time."""
    with tempfile.TemporaryDirectory(prefix="laserscar-clock-") as folder:
        library, file = Path(folder, "clock.so"), Path(folder, "shift")
        source = Path(__file__).with_suffix(".c")
        build = [find_program("cc"), "-shared", "-fPIC", "-O2", "-o", library, source, "-ldl"]
        subprocess.run(build, check=True)
        file.write_bytes(bytes(ctypes.c_int64()))
        for each in (Path(folder), library, file):
            each.chmod(0o755)  # PostgreSQL may run as another user
        with file.open("r+b") as opened:
            seconds = ctypes.c_int64.from_buffer(mmap.mmap(opened.fileno(), 0))
        environment = {"LD_PRELOAD": str(library), "CLOCK_SHIFT_FILE": str(file)}
        yield SimpleNamespace(environment=environment, seconds=seconds)

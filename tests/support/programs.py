"""System programs. pynetdicom installs scripts with DCMTK's names, which must be passed over."""

import os
import shutil
import sys
from pathlib import Path

import pytest


def find_program(name):
    folders = [
        folder
        for folder in [*os.get_exec_path(), "/usr/sbin"]
        if Path(folder) != Path(sys.executable).parent and not Path(folder, "qrscp").exists()
    ]
    return shutil.which(name, path=os.pathsep.join(folders)) or pytest.skip(f"needs {name}")

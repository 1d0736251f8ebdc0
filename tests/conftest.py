import os
import shutil
import sys
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """Real photographs and camera files, which may not be redistributed."""
    if not (SHARED / "cameras").is_dir():
        pytest.skip("needs the folder of real photographs beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def program():
    """Find a system program. pynetdicom installs scripts with DCMTK's names, so skip those."""
    folders = [
        folder
        for folder in [*os.get_exec_path(), "/usr/sbin"]
        if Path(folder) != Path(sys.executable).parent and not Path(folder, "qrscp").exists()
    ]

    def find(name):
        return shutil.which(name, path=os.pathsep.join(folders)) or pytest.skip(f"needs {name}")

    return find

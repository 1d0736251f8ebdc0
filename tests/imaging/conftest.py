import pytest

from laserscar_pacs.imaging.photograph import read_photographs
from tests.support.photographs import save


@pytest.fixture
def read(tmp_path):
    """Every frame of a data set, an image or bytes, by way of a file."""

    def read(content, size=64):
        return list(read_photographs(save(content, tmp_path / "image.tif"), size))

    return read

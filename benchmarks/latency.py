"""From a study's last image to its report at the PACS: python -m benchmarks.latency [PHOTOGRAPH]"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from laserscar_pacs.dicom.wrap import wrap_photograph
from laserscar_pacs.triage import Side
from tests.dicom.network import part10
from tests.support.live import LiveNode
from tests.support.peers import Pacs
from tests.support.photographs import healthy_eye
from tests.support.site import study

STUDIES = 9
QUIET_SECONDS = 2


def main() -> None:
    picture = Image.open(sys.argv[1]) if sys.argv[1:] else healthy_eye(2830)
    seconds = []
    with (
        tempfile.TemporaryDirectory() as folder,
        Pacs() as pacs,
        LiveNode(
            Path(folder),
            worker={"interval_seconds": 1, "lease_seconds": 20},  # the defaults
            triage={"study_quiet_seconds": QUIET_SECONDS},
            destinations=[pacs.destination()],
        ) as node,
    ):
        for number in range(1, STUDIES + 1):
            header = study(f"P{number}")
            node.send(
                *[part10(wrap_photograph(picture, header, Side(s), jpeg=True)) for s in "RRLL"]
            )
            last_image = time.monotonic()
            pacs.wait_for(number)
            seconds.append(time.monotonic() - last_image)
    megapixels = picture.width * picture.height / 1e6
    print(
        f"{STUDIES} studies of four {megapixels:.1f}-megapixel JPEGs, quiet for {QUIET_SECONDS} s"
    )
    print(
        f"last image to report: median {statistics.median(seconds):.2f} s, "
        f"first {seconds[0]:.2f} s, longest {max(seconds):.2f} s"
    )


if __name__ == "__main__":
    main()

"""Whether a node's memory stays flat over many images."""

import tempfile
import time
from itertools import islice
from pathlib import Path

from benchmarks.common import arguments, megabytes, objects, show, templates
from tests.support.live import LiveNode
from tests.support.peers import Pacs

STEP = 1000


def main():
    parser = arguments(__doc__)
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--megapixels", type=float, default=8.2)
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    images = objects(templates(options.photographs, options.megapixels * 1e6), options.images)
    with (
        tempfile.TemporaryDirectory() as folder,
        Pacs() as pacs,
        LiveNode(
            Path(folder),
            options.model,
            worker={"lease_seconds": 20},
            retention={"max_gigabytes": 2},
            destinations=[pacs.destination()],
        ) as node,
    ):
        for done in range(STEP, options.images + 1, STEP):
            for image in islice(images, STEP):
                node.send(image)
            while not node.is_idle():
                time.sleep(2)
            sizes = (f"{name} {megabytes(pid):.0f}" for name, pid in node.children().items())
            show(f"MB after {done:,} images", ", ".join(sizes))


if __name__ == "__main__":
    main()

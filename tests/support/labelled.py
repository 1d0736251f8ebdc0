"""Drawn stand-ins for labelled photographs: orange discs, some with bright spots."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from laserscar_pacs.rules.triage import ImageFinding, ImageVerdict
from laserscar_training.data.examples import Example
from laserscar_training.data.labels import Label
from laserscar_training.evaluation.outcomes import ScoredExample

SIZE = 144
TINY_EXPERIMENT = """
extends = "paper/resnet18-224-he"
networks = ["scarmap-tiny"]
[preprocessing]
input_size = 64
[optimiser]
steps = 6
"""


def draw_eye(rng, laser):
    """The picture, and the mask of its spots."""
    picture, mask = Image.new("RGB", (SIZE, SIZE)), Image.new("L", (SIZE, SIZE))
    pen = ImageDraw.Draw(picture)
    pen.circle((72, 72), 68, tuple(int(c * rng.uniform(0.85, 1.15)) for c in (180, 90, 40)))
    for _ in range(4):
        pen.line(rng.uniform(28, 116, 6).tolist(), (120, 40, 20), 2)
    for centre in rng.uniform(32, 112, (14 if laser else 0, 2)).tolist():
        pen.circle(centre, 4, (235, 190, 110))
        ImageDraw.Draw(mask).circle(centre, 4, 255)
    return picture, mask


def write_site(folder, patients, seed):
    rng, rows = np.random.default_rng(seed), []
    for patient in range(patients):
        for eye in "RL":
            laser, name = patient % 2, f"{patient}{eye}"
            picture, mask = draw_eye(rng, laser)
            picture.save(folder / f"{name}.png")
            mask.save(folder / f"{name}-mask.png")
            rows.append(
                {
                    "file": folder / f"{name}.png",
                    "laser": laser,
                    "patient": f"patient-{seed}-{patient}",
                    "eye": eye,
                    "source": "north" if patient % 4 < 2 else "south",
                    "mask": folder / f"{name}-mask.png" if eye == "R" else "",
                }
            )
    return write_rows(folder / "labels.csv", rows)


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list({key: None for row in rows for key in row}))
        writer.writeheader()
        writer.writerows(rows)
    return path


def example(row, laser, *, picture=None, defect=None, **label):
    """An example with no pixels, for the code that needs none."""
    name = f"{row}.jpg"
    label = Label(row, name, Path(name), bool(laser), **label)
    return Example(label, defect, f"file-{row}", picture or f"picture-{row}", Path(), None)


def outcome(row, laser, probability=0.5, verdict="uncertain", **label):
    finding = ImageFinding(ImageVerdict(verdict), "")
    return ScoredExample(example(row, laser, **label), probability, finding, np.zeros((1, 1), "f2"))

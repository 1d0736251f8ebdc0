"""What the benchmarks share: their photographs, and how they report."""

import argparse
import os
import platform
import re
from io import BytesIO
from pathlib import Path

from PIL import Image

from laserscar_pacs.demo.pictures import healthy_eye, with_simulated_scars
from laserscar_pacs.dicom.objects.wrap import wrap_photograph
from laserscar_pacs.rules.triage import Side
from tests.support.site import study


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "photographs", nargs="*", type=Path, help="default: the demo's eyes, nine in ten clear"
    )
    return parser


def templates(photographs, pixels=8.2e6):
    """Each photograph as a JPEG DICOM object of that size."""
    made = []
    pictures = [Image.open(file).convert("RGB") for file in photographs]
    for picture in pictures or [healthy_eye()] * 9 + [with_simulated_scars(healthy_eye())]:
        scale = (pixels / (picture.width * picture.height)) ** 0.5
        if abs(scale - 1) > 0.02:
            size = round(picture.width * scale), round(picture.height * scale)
            picture = picture.resize(size, Image.Resampling.LANCZOS)
        made.append(wrap_photograph(picture, study(), Side.LEFT, jpeg=True))
    return made


def objects(datasets, count, prefix="P"):
    """Part 10 files with new UIDs, four to a study."""
    for number in range(count):
        if number % 4 == 0:
            visit = study()
        dataset, file = datasets[number % len(datasets)], BytesIO()
        dataset.PatientID, dataset.StudyInstanceUID = (
            f"{prefix}{number // 4}",
            visit.study_instance_uid,
        )
        dataset.AccessionNumber = visit.accession_number  # or the studies would be held as copies
        dataset.SeriesInstanceUID = study().study_instance_uid
        dataset.SOPInstanceUID = study().study_instance_uid
        dataset.ImageLaterality = "RRLL"[number % 4]
        dataset.save_as(file, enforce_file_format=True)
        yield file.getvalue()


def write_files(folder, datasets, count):
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / f"{number}.dcm" for number in range(count)]
    for file, content in zip(files, objects(datasets, count), strict=True):
        file.write_bytes(content)
    os.sync()
    return files


def hardware():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def show(name, figure):
    print(f"{name:<58}{figure:>22}", flush=True)


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def megabytes(pid, field="VmRSS"):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000

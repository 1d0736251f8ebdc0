"""Use an installed package as its users would, with nothing of the checkout in reach."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from importlib.metadata import files
from pathlib import Path

import httpx
from PIL import ImageOps

import laserscar_pacs
from laserscar_pacs.demo import pictures

COMMAND = Path(sys.executable).with_name("laserscar")

assert Path(laserscar_pacs.__file__).is_relative_to(sys.prefix)
top_level = {file.parts[0] for file in files("laserscar-pacs") if file.suffix == ".py"}
assert top_level == {"laserscar_pacs", "laserscar_training"}, top_level

with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as two:
    dicom_port, web_port = (str(each.getsockname()[1]) for each in (one, two))
os.environ |= {"LASERSCAR_LISTENER__PORT": dicom_port, "LASERSCAR_WEB__PORT": web_port}
os.chdir(tempfile.mkdtemp(dir="."))


def run(*arguments):
    return subprocess.run([COMMAND, *arguments], check=True, stdout=subprocess.PIPE).stdout


eyes = [pictures.healthy_eye(), pictures.with_simulated_scars(pictures.healthy_eye())]
rows = ["file,laser"]
for number in range(60):
    turn = 6 * number  # far enough apart that training takes none for a copy
    ImageOps.contain(eyes[number % 2], (400, 400)).rotate(turn).save(f"{number}.jpg")
    rows.append(f"{number}.jpg,{number % 2}")
Path("labels.csv").write_text("\n".join(rows))

verdicts = [
    row["verdict"] for row in json.loads(run("score", "0.jpg", "1.jpg", "--format", "json"))
]
assert verdicts == ["absent", "present"], verdicts
run("train", "--labels", "labels.csv", "--recipe", "rehearsal", "--steps", "2", "--out", "ours")
run("init")
run("db", "upgrade")
with subprocess.Popen([COMMAND, "serve"]) as node:
    try:
        while subprocess.run([COMMAND, "health"], stderr=subprocess.DEVNULL).returncode:
            assert node.poll() is None
            time.sleep(1)
        for path in ("healthz", "login", "static/study/work.js"):
            httpx.get(f"http://127.0.0.1:{web_port}/{path}", trust_env=False).raise_for_status()
    finally:
        node.terminate()
assert node.returncode == 0

"""The shipped model in a real node, on real photographs, between other people's programs."""

import socket
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest
from PIL import Image
from pydicom import dcmread

from laserscar_pacs.config import Destination
from laserscar_pacs.dicom.objects.wrap import wrap_photograph
from laserscar_pacs.rules.triage import Side
from tests.support.live import LiveNode
from tests.support.network import part10
from tests.support.peers import PATIENCE, Orthanc, wait_until
from tests.support.photographs import save
from tests.support.site import photograph, read, study
from tests.support.validators import assert_valid_reports


@contextmanager
def storescp(program, folder):
    """As under inetd, because storescp would otherwise listen on every address."""
    folder.mkdir()

    def serve():
        with suppress(OSError):
            while True:
                with server.accept()[0] as connection:
                    subprocess.run(command, stdin=connection, cwd=folder, timeout=PATIENCE)

    command = [program("storescp"), "--inetd"]
    with socket.create_server(("127.0.0.1", 0)) as server:
        (thread := threading.Thread(target=serve)).start()
        try:
            port = server.getsockname()[1]
            yield Destination(name="dcmtk", ae_title="ANY", host="127.0.0.1", port=port)
        finally:
            server.shutdown(socket.SHUT_RDWR)
            thread.join()


def test_dcmtk_sends_three_studies_and_gets_three_pathways(program, shared, tmp_path):
    healthy = Image.open(shared / "cameras/hrf_01_h.jpg").convert("RGB")
    left_eyes = {
        "SCARRED": Image.open(shared / "cameras/hrf_14_dr.jpg").convert("RGB"),
        "HEALTHY": healthy.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
        "BLACK": Image.new("RGB", healthy.size),
    }
    files = []
    for patient, left in left_eyes.items():
        header = study(patient)
        for side, picture in ((Side.RIGHT, healthy), (Side.LEFT, left)):
            dataset = wrap_photograph(picture, header, side, jpeg=True)
            files.append(save(dataset, tmp_path / f"{patient}-{side}.dcm"))

    with (
        storescp(program, tmp_path / "pacs") as pacs,
        LiveNode(tmp_path, destinations=[pacs], triage={"study_quiet_seconds": 2}) as node,
    ):
        peer = ["-aec", "LASERSCAR", "127.0.0.1", str(node.port)]
        subprocess.run([program("storescu"), "-xy", *peer, *files], check=True, timeout=PATIENCE)
        wait_until(node.is_idle, 3 * PATIENCE)

    received = sorted((tmp_path / "pacs").glob("SR*"), key=lambda f: dcmread(f).InstanceNumber)
    reports = [read(file.read_bytes()) for file in received]
    assert {r.patient_id: (r.pathway.name, r.eyes["R"], r.eyes["L"]) for r in reports} == {
        "SCARRED": ("STABILITY_CHECK", "absent", "present"),
        "HEALTHY": ("DR_GRADING", "absent", "absent"),
        "BLACK": ("MANUAL_REVIEW", "absent", "undetermined"),
    }
    assert_valid_reports(program, received)


ROUTE_EVERYTHING = """
function OnStoredInstance(instanceId, tags, metadata)
    SendToModality(instanceId, 'node')
end
"""


@pytest.mark.parametrize("way", ["commitment", "dicomweb"])
def test_orthanc_routes_a_study_and_the_report_lands_in_it(program, tmp_path, tiny_bundle, way):
    header = study()
    (rule := tmp_path / "route.lua").write_text(ROUTE_EVERYTHING)
    with Orthanc(program, tmp_path / "orthanc", {"LuaScripts": [str(rule)]}) as orthanc:
        pacs = orthanc.destination(commitment=True)
        shared = {
            "data_dir": tmp_path / "data",
            "listener": {"allowed_callers": ["ORTHANC"]},
            "destinations": [pacs if way == "commitment" else orthanc.web_destination()],
        }
        with LiveNode(tmp_path / "listener", tiny_bundle, roles=["listener"], **shared) as node:
            orthanc.know("node", "LASERSCAR", node.port)
            for side in "RL":
                orthanc.rest("/instances", part10(photograph(header, side)))
            # The worker starts only now, or a slow second image would make a second report.
            wait_until(lambda: node.sql("SELECT count(*) FROM image_results") == [(2,)])
            with LiveNode(tmp_path / "worker", tiny_bundle, roles=["worker"], **shared):
                # The rule sends our report back to us too, which must start no loop.
                wait_until(lambda: "our own object came back" in node.log)
                wait_until(lambda: node.sql("SELECT state FROM outbox") == [("delivered",)])
            assert node.sql("SELECT count(committed_at) FROM outbox") == [(way == "commitment",)]
            assert node.sql("SELECT revision, state FROM study_results") == [(1, "reported")]
        (only_study,) = orthanc.rest("/studies")
        series = orthanc.rest(f"/studies/{only_study}/series")
    assert sorted(each["MainDicomTags"]["Modality"] for each in series) == ["OP", "OP", "SR"]

"""The files in deploy/, checked as far as their own tools go with no container engine."""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import yaml

from laserscar_pacs.config import load_settings
from tests.support.command import laserscar
from tests.support.live import LiveNode
from tests.support.network import part10
from tests.support.peers import Orthanc, wait_until
from tests.support.site import photograph, study

ROOT = Path(__file__).parents[2]
DEPLOY, BIN = ROOT / "deploy", Path(sys.executable).parent
MANIFESTS = sorted(DEPLOY.glob("kubernetes/*.yaml"))


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def kubernetes_objects():
    return [each for file in MANIFESTS for each in yaml.safe_load_all(file.read_text())]


def test_every_example_configuration_loads(tmp_path):
    [config_map] = [each for each in kubernetes_objects() if each["kind"] == "ConfigMap"]
    (tmp_path / "cluster.toml").write_text(config_map["data"]["laserscar.toml"])
    routing = re.search(
        r"```toml\n(.*?)```", (ROOT / "docs/administrator/route.md").read_text(), re.DOTALL
    )
    (tmp_path / "routing.toml").write_text(routing[1])
    for file in [*DEPLOY.rglob("*.toml"), *tmp_path.glob("*.toml")]:
        assert load_settings(file).destinations


def test_the_systemd_units_are_valid_and_hardened(program, tmp_path):
    for unit in DEPLOY.glob("systemd/*"):
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/laserscar/bin", str(BIN)))
    names = ["laserscar@worker.service", "laserscar-backup.service", "laserscar-backup.timer"]
    units, analyze = [tmp_path / name for name in names], program("systemd-analyze")
    assert "laserscar" not in run(analyze, "verify", "--man=no", *units)
    run(analyze, "security", "--offline=yes", "--threshold=20", units[0])


def test_the_alert_rules_fire_and_name_real_metrics(program):
    rules = DEPLOY / "prometheus/alerts.yaml"
    run(program("promtool"), "check", "rules", rules)
    run(program("promtool"), "test", "rules", rules.with_suffix(".test.yaml"))
    probes = (ROOT / "laserscar_pacs/web/probes.py").read_text()
    assert all(f'"{n}"' in probes for n in re.findall(r"laserscar_(\w+)", rules.read_text()))


def test_the_kubernetes_manifests_are_valid_and_their_commands_exist():
    run(BIN / "kubernetes-validate", "--strict", *MANIFESTS)
    pods = [
        e["spec"]["template"]["spec"]
        for e in kubernetes_objects()
        if "template" in e.get("spec", {})
    ]
    assert len(pods) == 4
    for pod in pods:
        [container] = pod["containers"]
        assert (pod["enableServiceLinks"], "tcpSocket" in json.dumps(pod)) == (False, False)
        assert laserscar(*container["args"], "--help").code == 0


def test_the_dockerfile_agrees_with_the_node_and_the_manifests():
    text = (DEPLOY / "Dockerfile").read_text()
    last = dict(re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE))
    entry = json.loads(last["ENTRYPOINT"]) + json.loads(last["CMD"])
    for name, *arguments in (entry, json.loads(last["HEALTHCHECK"].partition(" CMD ")[2])):
        assert (name, laserscar(*arguments, "--help").code) == ("laserscar", 0)
    defaults = load_settings(None)
    assert last["EXPOSE"] == f"{defaults.listener.port} {defaults.web.port}"
    manifests = "".join(file.read_text() for file in MANIFESTS)
    assert set(re.findall(r"runAsUser: (\d+)", manifests)) == {last["USER"]}
    tags = {f"laserscar-pacs:{version('laserscar-pacs')}{kind}" for kind in ("", "-cuda")}
    assert set(re.findall(r"image: (\S+)", manifests)) == set(re.findall(r"-t (\S+)", text)) == tags


def test_the_compose_file_is_valid(program):
    passwords = {"DATABASE_PASSWORD": "one", "ORTHANC_PASSWORD": "two"}
    file = DEPLOY / "compose/compose.yaml"
    assert "orthanc" in run(
        program("docker-compose"), "-f", file, "config", env=os.environ | passwords
    )


def test_the_trial_hospital_works_outside_its_containers(program, tmp_path, tiny_bundle, postgres):
    """Its routing rule and its destination's content, with loopback for the containers' names."""
    given = load_settings(DEPLOY / "compose/laserscar.toml")
    rule = {"LuaScripts": [str(DEPLOY / "compose/route.lua")]}
    with Orthanc(program, tmp_path / "orthanc", rule) as orthanc:
        node = LiveNode(
            tmp_path,
            tiny_bundle,
            roles=[],
            database_url=postgres.new_database(),
            listener={"allowed_callers": list(given.listener.allowed_callers)},
            destinations=[orthanc.destination(content=given.destinations[0].content)],
        )
        with node:
            assert node.run("health").returncode == 0
            orthanc.know("node", "LASERSCAR", node.port)
            orthanc.rest("/instances", part10(photograph(study(), "R")))
            wait_until(lambda: node.sql("SELECT delivery FROM study_results") == [("delivered",)])
            node.stop()
            assert node.run("health", "--role", "listener").returncode == 1
        kinds = {each["MainDicomTags"]["Modality"] for each in orthanc.rest("/series?expand")}
    assert kinds >= {"OP", "SR", "DOC"}

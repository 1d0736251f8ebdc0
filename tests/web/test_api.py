import pytest
from prometheus_client.parser import text_string_to_metric_families

from laserscar_pacs.db import studies
from laserscar_pacs.db.tables import heartbeats as heartbeats_table
from laserscar_pacs.db.work import heartbeats
from laserscar_pacs.jobs.node import connect
from tests.support.site import DOUBTFUL, SCARRED, photograph, study


@pytest.fixture
def system(site, visit):
    client = visit()
    client.headers["Authorization"] = f"Bearer {site.run('tokens', 'add', 'grading').out.strip()}"
    return client


def ask(system, **query):
    page = system.get("/api/studies", params=query).json()
    return [each["patient_id"] for each in page["studies"]], page


def test_a_token_is_needed_and_can_be_revoked(site, visit, system):
    paths = ["/api/studies?limit=x", f"/api/studies/{site.visit().study_instance_uid}"]
    assert [system.get(path).status_code for path in paths] == [422, 200]
    assert [visit("administrator").get(path).status_code for path in paths] == [401, 401]
    site.run("tokens", "revoke", "grading")
    assert [system.get(path).status_code for path in paths] == [401, 401]
    described = system.get("/openapi.json").json()
    assert list(described["paths"]) == ["/api/studies", "/api/studies/{uid}"]


def test_an_unknown_filter_is_refused_by_name(site, system):
    for path in ("/api/studies", f"/api/studies/{site.visit().study_instance_uid}"):
        answer = system.get(path, params={"patient_id": "P2", "include_unsent": True})
        assert answer.status_code == 422
        assert answer.json()["detail"].startswith(
            "Unknown parameter: patient_id. The parameters are: "
        )


def test_the_cursor_pages_and_then_gives_what_has_changed(site, system):
    first = site.visit("P1", left=DOUBTFUL)
    site.visit("P2", left=SCARRED), site.visit("P3")
    patients, page = ask(system, limit=2)
    assert (patients, page["more"]) == (["P1", "P2"], True)
    assert [eye["verdict"] for eye in page["studies"][1]["eyes"]] == ["absent", "present"]
    patients, page = ask(system, cursor=page["cursor"])
    assert (patients, page["more"]) == (["P3"], False)
    assert ask(system, cursor=page["cursor"])[1] == page | {"studies": []}

    site.run("studies", "review", first.study_instance_uid, "L", "present")
    patients, page = ask(system, cursor=page["cursor"])
    assert (patients, page["studies"][0]["routable"]) == (["P1"], False)
    site.settle()
    [changed] = ask(system, cursor=page["cursor"])[1]["studies"]
    assert (changed["pathway"], changed["routable"]) == ("stability_check", True)
    assert ask(system, verdict="present", side="L", patient="P2")[0] == ["P2"]
    assert len(system.get(f"/api/studies/{first.study_instance_uid}").json()["images"]) == 2
    assert site.audit("viewed") == [("token grading", {})]


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_change_that_commits_late_is_not_missed(site, system):
    site.visit("SLOW"), site.visit("QUICK")
    cursor = ask(system)[1]["cursor"]
    with connect(site.settings) as other, other.database.write() as slow:
        studies.update(slow, 1, problem="begun first")
        with site.database.write() as quick:
            studies.update(quick, 2, problem="committed first")
        patients, page = ask(system, cursor=cursor)
    assert (patients, ask(system, cursor=page["cursor"])[0]) == (["QUICK"], ["SLOW"])


def test_silent_studies_are_not_offered_for_routing(site, system):
    site.restart(mode="silent")
    uid = site.visit().study_instance_uid
    assert (ask(system)[0], system.get(f"/api/studies/{uid}").status_code) == ([], 404)
    assert [s["routable"] for s in ask(system, include_unsent=True)[1]["studies"]] == [False]


def test_health_follows_the_roles(site, visit):
    nobody = visit()
    assert nobody.get("/healthz").status_code == 503
    with site.database.write() as tx:
        for pid, name in enumerate(["listener", "scorer", "reporter"]):
            tx.insert(heartbeats_table, process=name, host="h", pid=pid, seen_at=tx.now)
    assert nobody.get("/healthz").status_code == 200
    site.now += heartbeats.SILENCE_MEANS_DEAD
    assert nobody.get("/healthz").status_code == 503


def test_metrics(site, visit, pacs):
    pacs.status = 0xA700
    site.send_to(pacs)
    header = site.visit("SECRET", left=SCARRED)
    site.receive(photograph(study("SECRET"), "R"))
    site.advance(5)
    text = visit().get("/metrics").text
    found = {
        (sample.name.removeprefix("laserscar_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    expected = {
        ("queue_depth", "live"): 1,
        ("queue_oldest_wait_seconds", "live"): 5,
        ("delivery_failures", "pacs"): 1,
        ("active_model", site.study(header)["model"], "tiny-0"): 1,
        ("verdicts", "present"): 1,
        ("report_latency_seconds", "50"): 60,
    }
    assert {key: found.get(key) for key in expected} == expected
    assert "SECRET" not in text and header.study_instance_uid not in text

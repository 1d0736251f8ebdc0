import re
from io import BytesIO

import pytest
from PIL import Image, ImageDraw

from laserscar_pacs.dicom.objects.wrap import wrap_photograph
from laserscar_pacs.jobs.operations import accounts
from laserscar_pacs.rules.triage import Side
from tests.support.audit import token_of
from tests.support.site import CLEAR, DOUBTFUL, SCARRED, painted, photograph, study

on_sqlite = pytest.mark.parametrize("database_url", [None], ids=["sqlite"])


@on_sqlite
def test_the_page_and_its_answer_are_the_same_whatever_the_eye(site, visit):
    site.restart(triage={"sample_share": 1})
    grader, pages, answers = visit("grader"), set(), set()
    kinds = [{}, {"left": SCARRED}, {"left": DOUBTFUL}]
    paths = [f"/audit/{token_of(site, site.visit(f'P{n}', **k), 'L')}" for n, k in enumerate(kinds)]
    for path in paths:
        page = grader.get(path)
        pages.add(re.sub(r'\b[0-9a-f]{32}\b|name="csrf" value="[^"]*"', "", page.text))
        assert all(
            each.startswith(path) for each in re.findall(r'<img[^>]*src="(/[^s]\S+)', page.text)
        )
        assert grader.get(f"{path}/images/1").status_code == 200
        for other in ("images/1/outlines", "images/0", "images/2"):
            assert grader.get(f"{path}/{other}").status_code == 404
    for path in paths:
        page = grader.get(path)
        answer = grader.submit(path, page, verdict="absent")
        answers.add((answer.headers["location"] == path, answer.text, grader.outcome(answer)))
        again = grader.act(path, page, verdict="present")
        assert "no longer waits for your reading" in again  # it is final
    assert (len(pages), len(answers), site.count("masked_readings")) == (1, 1, 3)
    assert not re.search(r"Doe|\bP\d|2026|1\.2\.826|/studies/", pages.pop())


@on_sqlite
def test_nothing_else_says_which_studies_are_in_the_audit(site, visit):
    header, grader, system = site.visit(), visit("grader"), visit()
    system.headers["Authorization"] = f"Bearer {accounts.add_token(site.node, 'grading', 'test')}"
    uid, viewer = header.study_instance_uid, visit("viewer")
    camera = site.rows("image")[0]["camera"]
    pages = ["/", "/?pathway=dr_grading", f"/studies/{uid}", f"/retakes?camera={camera}"]

    def all_that_shows():
        found = viewer.search(viewer.get("/"), "P1")
        api = [system.get(path) for path in ("/api/studies", f"/api/studies/{uid}")]
        return [each.text for each in (*map(viewer.get, pages), found, *api)]

    before = all_that_shows()
    assert site.run("sample", "draw", 2).code == 0
    assert all_that_shows() == before
    site.sql("UPDATE studies SET sampled = true")  # as by the standing share
    assert all_that_shows() == before

    assert grader.get(f"/api/studies/{uid}").status_code == 401
    assert viewer.get("/audit").status_code == 403
    assert system.get("/audit").headers["location"].startswith("/login")
    for is_read in (False, True):
        path = grader.get("/audit").headers["location"]
        grader.submit(path, grader.get(path), verdict="absent")
        assert system.get(f"/api/studies/{uid}").json()["sampled"] is is_read
    assert "No eye waits for you" in grader.get("/audit").text


def test_whoever_has_seen_a_result_does_not_read_that_patient(site, visit):
    grader, other = visit("grader"), visit("administrator")
    earlier = f"/studies/{site.visit(day='20250301').study_instance_uid}"
    grader.get(earlier)  # before today's study came, so it showed nothing of that
    site.advance(1)
    site.restart(triage={"sample_share": 1})
    header = site.visit()
    assert "Audit <b>2 waiting" in grader.get("/?pathway=dr_grading").text
    path = grader.get("/audit").headers["location"]
    page = grader.get(path)
    grader.get(earlier)
    assert "was not saved" in grader.act(path, page, verdict="absent")
    assert grader.get(f"{path}/images/1").status_code == 404
    assert "Another grader must read the 2 eyes" in grader.get("/audit").text

    page = other.get(path)
    site.settle(photograph(header, "R"), photograph(header, "L"))
    refused = other.get(other.submit(path, page, verdict="absent").headers["location"])
    assert "the images of this eye have changed" in refused.text and "image 2 of 2" in refused.text
    other.get(f"/studies/{header.study_instance_uid}/images/4/1")
    assert other.get(path).headers["location"] == "/audit"
    assert site.count("masked_readings") == 0


@on_sqlite
def test_a_name_printed_beside_the_retina_is_not_shown(site, visit):
    picture = Image.new("RGB", (600, 400))
    picture.paste(painted(CLEAR), (100, 0))
    ImageDraw.Draw(picture).text((5, 5), "Sam Secret", "white")
    site.settle(wrap_photograph(picture, study(), Side.LEFT, jpeg=True))
    admin = visit("administrator")
    admin.submit("/operations/draw", admin.get("/operations"), count=1, since="")
    path = admin.get("/audit").headers["location"]
    with Image.open(BytesIO(admin.get(f"{path}/images/1?full=1").content)) as shown:
        assert shown.crop((0, 0, 80, 30)).getbbox() is None
        assert shown.getbbox()[2] >= 470


def test_a_visit_under_another_of_the_patients_ids_shows_the_result_too(site, visit):
    grader, national = visit("grader"), site.visit("9990000026", "20250301")
    site.restart(triage={"sample_share": 1})
    site.settle(photograph(study("H5005"), "L", OtherPatientIDs="9990000026"))
    assert grader.get("/audit").status_code == 303
    grader.get(f"/studies/{national.study_instance_uid}")
    assert "Another grader must read" in grader.get("/audit").text

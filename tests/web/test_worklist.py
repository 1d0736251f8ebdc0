"""The worklist is for today's patients."""

import re

import pytest

from laserscar_pacs.db.search import worklist
from laserscar_pacs.rules.triage import Pathway
from tests.support.site import DOUBTFUL, photograph, study


def listed(page):
    return re.findall(r"\b(?:SILENT|LIVE)\d", page.text)


@pytest.fixture
def gone_live(site):
    site.restart(mode="silent")
    headers = [site.visit(f"SILENT{n}", left=DOUBTFUL, accession_number=f"S{n}") for n in (1, 2)]
    site.restart(mode="live")
    return headers + [site.visit(f"LIVE{n}", left=DOUBTFUL) for n in (1, 2)]


@pytest.fixture
def import_grades(site, tmp_path):
    def run(*rows):
        (sheet := tmp_path / "grades.csv").write_text("\n".join(["Accession,Side,Grade", *rows]))
        site.do("grades", "import", sheet)

    return run


def test_live_studies_come_first_and_the_others_have_a_list_of_their_own(site, visit, gone_live):
    grader = visit("grader")
    for address in ("/", "/?pathway=manual_review"):
        page = grader.get(address)
        assert list(dict.fromkeys(listed(page))) == ["LIVE1", "LIVE2", "SILENT1", "SILENT2"]
        assert page.text.count("and are not live work") == 1
    assert "To review <b>2 waiting" in page.text and "backfilled <b>2 waiting" in page.text
    assert set(listed(grader.get("/not-live"))) == {"SILENT1", "SILENT2"}
    uids = [header.study_instance_uid for header in gone_live]
    following = [grader.get(f"/studies/{uid}/next").headers["location"] for uid in uids]
    assert following == [f"/studies/{uids[n]}" for n in (1, 0, 3, 2)]


@pytest.mark.parametrize("size", [1, 2, 3])
def test_pages_neither_skip_nor_repeat_a_study(site, gone_live, import_grades, size):
    import_grades("S1,L,P0")
    with site.database.read() as tx:
        pages = [worklist.page(tx, Pathway.MANUAL_REVIEW, at, size) for at in range(0, 7, size)]
    assert [row.patient_id for page in pages for row in page] == [
        *("LIVE1", "LIVE2", "SILENT2", "SILENT1")
    ]


def test_a_graded_eye_needs_no_second_look_and_keeps_its_result(
    site, visit, gone_live, import_grades
):
    system = visit()
    system.headers["Authorization"] = f"Bearer {site.run('tokens', 'add', 'grading').out.strip()}"

    def offered(**query):
        page = system.get("/api/studies", params={"include_unsent": True} | query).json()
        return [each["patient_id"] for each in page["studies"]], page["cursor"]

    before, (_, cursor) = site.study(gone_live[0]), offered()
    import_grades("S1,L,P0", "S2,R,P0")
    assert set(listed(visit("grader").get("/not-live"))) == {"SILENT2"}
    assert site.study(gone_live[0]) == before | {"awaits_review": False}
    assert offered(cursor=cursor)[0] == offered(awaits_review=False)[0] == ["SILENT1"]
    assert offered(awaits_review=True)[0] == ["SILENT2", "LIVE1", "LIVE2"]
    site.do("grades", "undo", 1)
    assert site.study(gone_live[0]) == before


def test_a_grade_settles_only_what_it_can_have_seen(site, import_grades):
    header = study(accession_number="A1")
    site.settle(*(photograph(header, side, DOUBTFUL) for side in "RLU"))

    def waiting():
        sides = {row["laterality"] for row in site.rows("eye") if row["awaits_review"]}
        assert site.study(header)["awaits_review"] == bool(sides)
        return sides

    import_grades("A1,R,P0")
    assert waiting() == {"L", "U"}
    import_grades("A1,L,U")
    assert waiting() == set()
    site.advance(days=10_000)  # the command used the real clock
    site.settle(photograph(header, "R", DOUBTFUL))
    assert waiting() == {"R", "L", "U"}

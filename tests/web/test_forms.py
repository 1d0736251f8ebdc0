"""The one mechanism behind every form: stale pages, repeats and ended logins."""

import pkgutil
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import date
from importlib import import_module
from pathlib import Path

import pytest

from laserscar_pacs import web
from laserscar_pacs.db.search.filters import Filters
from laserscar_pacs.jobs.analysis.site_report import keep, requested
from laserscar_pacs.jobs.corrections import correct, pairs, waiting_merges
from laserscar_pacs.jobs.corrections.announced import announce_merge
from laserscar_pacs.jobs.corrections.review import review
from laserscar_pacs.jobs.lifecycle import models, rescore
from laserscar_pacs.jobs.pipeline import sampling
from laserscar_pacs.rules.patient import Patient
from laserscar_pacs.rules.triage import EyeVerdict, Side
from laserscar_pacs.web import forms, study_actions
from tests.support.audit import token_of
from tests.support.site import DOUBTFUL, SCARRED, photograph, study

on_sqlite = pytest.mark.parametrize("database_url", [None], ids=["sqlite"])

# They log in or out, search, or take images from another system.
NOT_ACTIONS = {
    "/login",
    "/logout",
    "/find",
    "/dicomweb/studies",
    "/dicomweb/studies/{uid}",
}


def changing_routes():
    modules = [
        import_module(f"{web.__name__}.{m.name}") for m in pkgutil.iter_modules(web.__path__)
    ]
    routes = [route for m in modules if hasattr(m, "router") for route in m.router.routes]
    return [route for route in routes if not route.methods <= {"GET", "HEAD"}]


def test_no_route_and_no_form_skips_the_mechanism():
    others = {r.path for r in changing_routes() if not isinstance(r, forms.ActionRoute)}
    assert others == NOT_ACTIONS
    by_hand = {
        address
        for file in (Path(web.__file__).parent / "templates").rglob("*.html")
        for tag in re.findall(r"<form.*?>", file.read_text(), re.DOTALL)
        for address in re.findall(r'action="(.*?)"', tag)
    }
    assert by_hand <= {"{{ address }}", *NOT_ACTIONS}  # the first is the macro's


@dataclass
class Case:
    """A form, a change that outdates its page, and what the refusal must then say."""

    page: str
    path: str
    audited_as: str
    change: Callable[[], object] | None
    because: str
    fields: dict = field(default_factory=dict)


def page_of(header):
    return f"/studies/{header.study_instance_uid}"


def key_of(site, image):
    [(pixels,)] = site.sql(
        "SELECT pixels_sha256 FROM receipts JOIN objects ON id = object_id "
        "WHERE sop_instance_uid = :uid",
        uid=image.SOPInstanceUID,
    )
    return f"{image.SOPInstanceUID}/1/{pixels[:16]}"


def two_left_images(site):
    """Gives the study's page, its suspicious image, and a call that moves that image."""
    header = study()
    site.settle(photograph(header, "L"), image := photograph(header, "L", DOUBTFUL))
    return (
        page_of(header),
        image,
        lambda: correct.set_side(site.node, image.SOPInstanceUID, Side.RIGHT, "bob"),
    )


def add_review(site, _):
    page, _, move = two_left_images(site)
    fields = {"side": "L", "verdict": "present"}
    return Case(page, f"{page}/reviews", "reviewed", move, "images of the left eye have", fields)


def set_side(site, _):
    page, image, move = two_left_images(site)
    fields = {"image": key_of(site, image), "side": "U"}
    return Case(
        page, f"{page}/side", "corrected", move, "bob has set an image to the right", fields
    )


def undo(site, _):
    page, _, move = two_left_images(site)
    fields = {"correction": move()}
    return Case(page, f"{page}/undo", "correction_undone", move, "corrections have changed", fields)


def add_reading(site, _):
    site.restart(triage={"sample_share": 1})
    page = f"/audit/{token_of(site, header := site.visit(), 'L')}"

    def change():
        site.settle(photograph(header, "L"))

    return Case(page, page, "read_masked", change, "images of this eye", {"verdict": "absent"})


def resolve_held(site, _):
    header = study()
    site.settle(photograph(header, "R"), photograph(header, "L", PatientID="OTHER"))
    page = f"/operations/held/{header.study_instance_uid}"

    def change():
        site.settle(photograph(header, "L", PatientID="THIRD"))

    fields = {"decision": "keep", "receipt": 1}
    return Case(page, page, "study_resolved", change, "receipts have changed", fields)


def settle_pair(site, _):
    site.visit("0012", day="20250301", left=SCARRED)
    page = f"/operations/pairs/{site.visit('12').study_instance_uid}"
    fields = {"pair": 1, "decision": "first"}

    def change():
        correct.undo(site.node, pairs.part(site.node, 1, "bob"), "bob")
        site.settle()
        [(fields["pair"],)] = site.sql("SELECT id FROM patient_pairs")

    return Case(page, page, "corrected", change, "has been decided", fields)


def settle_merge(site, _):
    site.visit("OLD", birth_date="19450505")
    fields = {"decision": "approve"}

    def announce():
        with site.database.write() as tx:
            new = Patient.of("NEW", name="Doe^Jane", born="19600102")
            announce_merge(site.node, tx, Patient.of("OLD"), new, "HL7 PAS 1", issuers=[""])
        [(fields["merge"],)] = site.sql("SELECT max(id) FROM corrections")

    def change():
        waiting_merges.dismiss(site.node, 1, "bob")
        announce()

    announce()
    page = "/operations/merges"
    return Case(page, page, "corrected", change, "has been decided", fields)


def resend_study(site, pacs):
    site.send_to(pacs)
    uid = (header := site.visit(left=DOUBTFUL)).study_instance_uid

    def change():
        review(site.node, uid, Side.LEFT, EyeVerdict.PRESENT, "bob")
        site.settle()

    path = "/operations/resend"
    return Case(page_of(header), path, "resend_requested", change, "been revised", {"study": uid})


def of_a_destination(site, pacs, path, audited_as):
    pacs.status = 0xA700
    site.send_to(pacs)
    site.visit()
    return Case("/operations", path, audited_as, None, "", {"destination": "pacs"})


def retry(site, pacs):
    return of_a_destination(site, pacs, "/operations/retry", "resend_requested")


def check(site, pacs):
    return of_a_destination(site, pacs, "/operations/test", "destination_checked")


def activate_another(site, opinion=lambda painted: painted):
    models.activate(site.node, site.new_model(opinion), "bob")


def start_run(site, _):
    def change():
        rescore.start_by_hand(site.node, Filters(), "bob")

    return Case("/operations", "/operations/rescore", "rescoring_started", change, "run 1 has been")


def stop_run(site, _):
    fields = {"run": rescore.start_by_hand(site.node, Filters(), "bob")}

    def change():
        rescore.stop(site.node, 1, "bob")
        fields["run"] = rescore.start_by_hand(site.node, Filters(), "bob")

    return Case("/operations", "/operations/stop", "rescoring_stopped", change, "has ended", fields)


def approve_runs(site, _):
    site.restart(rescoring={"approval_above_studies": 0})
    site.visit()

    def change():
        activate_another(site, lambda _: SCARRED)
        rescore.start_by_hand(site.node, Filters(), "bob")
        site.finish_runs()

    change()
    return Case(
        "/operations",
        "/operations/approve",
        "rescoring_approved",
        change,
        "is now needed for run 2",
    )


def roll_back(site, _):
    def change():
        activate_another(site)

    change()
    return Case("/operations", "/operations/rollback", "model_rolled_back", change, "become active")


def draw_sample(site, _):
    site.visit()
    site.visit("P2")

    def change():
        sampling.draw(site.node, 1, "bob")

    return Case("/operations", "/operations/draw", "sample_drawn", change, "drawn", {"count": 1})


def make_go_live(site, _):
    def change():
        keep.make_go_live(site.node, "bob")

    said = "bob has just made"
    return Case("/reports", "/reports/go-live", "site_report_requested", change, said)


def make_monthly(site, _):
    def change():
        requested.request_monthly(site.node, "bob", date(2026, 1, 1))

    fields = {"month": "2026-02"}
    said = "bob has just asked for a monthly report"
    return Case("/reports", "/reports/monthly", "site_report_requested", change, said, fields)


CASES = [
    add_review,
    set_side,
    undo,
    add_reading,
    resolve_held,
    settle_pair,
    settle_merge,
    resend_study,
    retry,
    check,
    start_run,
    stop_run,
    approve_runs,
    roll_back,
    draw_sample,
    make_go_live,
    make_monthly,
]


def test_every_action_has_a_case():
    actions = {route.name for route in changing_routes() if isinstance(route, forms.ActionRoute)}
    assert actions == {case.__name__ for case in CASES}


@pytest.mark.parametrize("prepare", CASES, ids=lambda case: case.__name__)
def test_a_form_is_refused_when_stale_outlasts_its_login_and_acts_once(
    site, pacs, prepare, request
):
    case = prepare(site, pacs)
    admin = request.getfixturevalue("visit")("administrator")

    def done():
        return [actor for actor, _ in site.audit(case.audited_as)].count("administrator")

    page, fields = admin.get(case.page), dict(case.fields)
    assert "because" in admin.act(case.path, page, **fields, version="")
    if case.change:
        case.change()
        assert case.because in admin.act(case.path, page, **fields)
    assert done() == 0

    page = admin.get(case.page)
    site.advance(minutes=31)
    login = admin.get(admin.submit(case.path, page, **case.fields).headers["location"])
    assert "The form is kept" in login.text and done() == 0
    resumed = admin.get(
        admin.log_in("administrator", to=login.url.params["to"]).headers["location"]
    )
    with ThreadPoolExecutor(2) as clicks:
        answers = list(clicks.map(lambda _: admin.submit(case.path, resumed), range(2)))
    outcome = admin.outcome(answers[0])
    assert (done(), "because" in outcome) == (1, False), outcome
    assert admin.act(case.path, page, **case.fields) == outcome  # from the first tab, a third time
    assert done() == 1


def test_a_change_just_before_the_job_writes_is_still_refused(site, visit, monkeypatch):
    page, _, move = two_left_images(site)

    def late_review(*arguments, **options):
        move()
        return review(*arguments, **options)

    monkeypatch.setattr(study_actions, "review", late_review)
    grader = visit("grader")
    outcome = grader.act(f"{page}/reviews", grader.get(page), side="L", verdict="present")
    assert ("have changed" in outcome, site.count("reviews")) == (True, 0)


def test_two_web_processes_act_once_on_one_form(site, visit, monkeypatch):
    monkeypatch.setattr(forms, "_turns", type("Unshared", (), {"setdefault": lambda _, k, v: v})())
    admin = visit("administrator")
    page = admin.get("/operations")
    with ThreadPoolExecutor(4) as clicks:
        answers = list(clicks.map(lambda _: admin.submit("/operations/rescore", page), range(4)))
    assert ({each.status_code for each in answers}, len(site.runs())) == ({303}, 1)


@on_sqlite
def test_a_form_that_cannot_outlast_its_login_is_said_to_be_dropped(site, visit):
    page, visitor = page_of(site.visit(left=DOUBTFUL)), visit("grader")
    path, form, choice = f"{page}/reviews", visitor.get(page), {"side": "L", "verdict": "present"}
    site.advance(minutes=31)
    to = visitor.submit(path, form, **choice).next_request.url.params["to"]
    assert visitor.outcome(visitor.log_in("administrator", to=to)) == (
        "Your review was not saved, because grader sent it, and administrator is now logged in."
    )
    assert visitor.submit(path, form, **choice).status_code == 403  # the old tab
    assert "was not saved, because you logged in too late" in visitor.outcome(
        visitor.get("/resume/damaged")
    )

    dropped = "Your review was not saved, because the login had ended."
    forgetful = visit()  # its cookie is gone, so the form may have come from anywhere
    to = forgetful.submit(path, form, **choice).next_request.url.params["to"]
    assert (to, forgetful.outcome(forgetful.log_in("grader", to=to))) == (page, dropped)
    form = forgetful.get(page)
    site.advance(minutes=31)
    forgetful.submit(path, form, **choice)
    assert forgetful.outcome(forgetful.log_in("grader", to="/")) == dropped  # by another way
    assert site.count("reviews") == 0

    form = forgetful.get("/")
    site.advance(minutes=31)
    to = forgetful.submit("/find", form, text="P1").next_request.url.params["to"]
    assert page in forgetful.get(forgetful.log_in("grader", to=to).headers["location"]).text


@on_sqlite
def test_saying_the_same_again_from_a_fresh_page_stores_nothing(site, visit):
    page, grader = page_of(site.visit(left=DOUBTFUL)), visit("grader")
    for expected in ("Saved.", "Saved already."):
        outcome = grader.act(f"{page}/reviews", grader.get(page), side="L", verdict="present")
        assert outcome == f"{expected} Left eye: Scars."
    assert site.count("reviews") == 1


@on_sqlite
def test_an_open_page_hears_of_each_change_and_of_nothing_else(site, visit):
    earlier, header = site.visit(day="20250301", left=DOUBTFUL), site.visit()
    viewer, views = visit("viewer"), 1
    page = viewer.get(page_of(header))
    uid = earlier.study_instance_uid
    for change, then in [
        (lambda: site.receive(photograph(header, "L", SCARRED)), "Still being scored"),
        (site.score, "Stability check"),
        (site.settle, "Revision 2"),
        (lambda: review(site.node, uid, Side.RIGHT, EyeVerdict.PRESENT, "bob"), "by history"),
    ]:
        latest = re.search('data-latest="(.*?)"', page.text)[1]
        assert (viewer.get(latest).status_code, then in page.text) == (204, False)
        change()
        page, views = viewer.get(latest), views + 1
        assert then in page.text
    assert len(site.audit("viewed")) == views

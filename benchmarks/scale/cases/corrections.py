"""Reviews, corrections and the other forms."""

from functools import partial

from benchmarks.scale.cases.case import case, commands, correction, form
from benchmarks.scale.sites import hold_a_study, make_a_pair
from laserscar_pacs.db.standing import image_key
from laserscar_pacs.jobs.sources.adt import answer_message
from tests.support.systems import merge_message


def _new_study(bench):
    uid = bench.visit().study_instance_uid
    query = "SELECT sop_instance_uid, pixels_sha256 FROM objects JOIN receipts ON id = object_id"
    [(image, pixels)] = bench.site.sql(f"{query} ORDER BY id DESC LIMIT 1")
    return {"uid": uid, "image": image, "key": image_key(image, 1, pixels)}


def _withdrawn_study(bench):
    values = _new_study(bench)
    bench.command(f"studies withdraw {values['uid']}")
    return values


def _held_study(bench):
    uid = hold_a_study(bench.site, bench.fresh)
    return {"uid": uid, "receipt": bench.one("SELECT max(object_id) FROM receipts")}


def _pair(bench):
    return dict(zip(("pair", "uid"), make_a_pair(bench.site, bench.fresh), strict=True))


def _waiting_merge(bench):
    old = bench.visit(birth_date="19450505").patient_id
    answer_message(bench.node, merge_message(f"{old}^^^^MR", f"{bench.fresh}^^^^MR").encode())
    return {}


def _refused_message(bench):
    answer_message(bench.node, merge_message(sender=bench.fresh).encode())
    return {}


def _drop_requests(bench):
    bench.site.sql("DELETE FROM site_report_requests")


def _two_patients(bench):
    return {"old": bench.visit(), "new": bench.visit()}


correction("studies review", "studies review {uid} L absent", _new_study)
correction("studies set-side", "studies set-side {image} R", _new_study)
correction("studies withdraw", "studies withdraw {uid}", _new_study)
correction("studies move", "studies move {old.study_instance_uid} {new.patient_id}", _two_patients)
correction("patients merge", "patients merge {old.patient_id} {new.patient_id}", _two_patients)
correction("corrections undo", "corrections undo {last_correction}", _withdrawn_study)
correction("resolve --keep", "resolve {uid} --keep {receipt}", _held_study)
correction("patients join", "patients join {pair}", _pair)
correction("patients part", "patients part {pair}", _pair)
correction("patients approve", "patients approve {last_correction}", _waiting_merge)
correction("patients dismiss", "patients dismiss {last_correction}", _waiting_merge)
correction("messages dismiss", "messages dismiss --all", _refused_message)
correction("patients erase", "patients erase {new.patient_id} --yes")
commands("sample draw 50", repeats=False)

_STUDY = "/studies/{uid}"
form(f"{_STUDY}/reviews", _STUDY, _new_study, side="L", verdict="absent")
form(f"{_STUDY}/side", _STUDY, _new_study, image="{key}", side="R")
form(f"{_STUDY}/undo", _STUDY, _withdrawn_study, correction="{last_correction}")
form("/audit/{token}", "/audit/{token}", lambda bench: {"token": bench.token}, verdict="absent")
form("/operations/resend", "/studies/{live_uid}", study="{live_uid}")
form("/operations/test", "/operations", destination="pacs")
form("/operations/draw", "/operations", count=50)
form("/reports/go-live", "/reports", tidy=_drop_requests, since="{day}", until="{day}")
form("/reports/monthly", "/reports", tidy=_drop_requests, month="{month}")
for _page, _set_up, _fields in [
    ("/operations/held/{uid}", _held_study, {"decision": "keep", "receipt": "{receipt}"}),
    ("/operations/pairs/{uid}", _pair, {"decision": "part", "pair": "{pair}"}),
    ("/operations/merges", _waiting_merge, {"decision": "approve", "merge": "{last_correction}"}),
]:

    @case(f"GET {_page}", repeats=True)
    def _(bench, page=_page, set_up=_set_up):
        yield partial(bench.get, page.format_map(set_up(bench)))

    form(_page, _page, _set_up, **_fields)


def _refused_delivery(bench):
    bench.site.pacs.status = 0xC000
    bench.visit()
    return {}


def _accept_again(bench):
    bench.site.settle()  # they are refused again, so the site keeps its problems
    bench.site.pacs.status = 0


form("/operations/retry", "/operations", _refused_delivery, _accept_again, destination="pacs")

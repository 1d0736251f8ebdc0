"""The pages and the routes of the web API that only read."""

from functools import partial

from benchmarks.scale.cases.case import case, pages

pages("/operations", "/api/studies?camera={camera}", target="0.3")
pages("/api/studies?camera={new_camera}", "/api/studies?camera=unknown", target="0.3")
pages(
    "/",
    "/?pathway=stability_check",
    "/?pathway=dr_grading&page=20",
    "/not-live",
    "/held",
    "/login",
    "/studies/{uid}",
    "/studies/{uid}/latest",
    "/studies/{uid}/next",
    "/audit",
    "/audit/{token}",
    "/audit/{token}/images/{frame}",
    "/retakes",
    "/retakes?camera={camera}",
    "/retakes/latest?camera={live_camera}",
    "/retakes/images/{receipt}/{frame}?camera={live_camera}",
    "/reports",
    "/reports/state",
    "/reports/{number}",
    "/metrics",
    "/openapi.json",
    "/api/studies",
    "/api/studies?limit=1000",
    "/api/studies?patient={patient}",
    "/api/studies?since={day}&until={day}",
    "/api/studies?awaits_review=true",
    "/api/studies?verdict=present",
    "/api/studies?side=U",
    "/api/studies/{uid}",
)


@case("GET /healthz", repeats=True)
def _(bench):
    yield partial(bench.browser.get, "/healthz")  # no process runs, so its answer is 503


for _end in ("", "/outlines"):

    @case(f"GET /studies/{{uid}}/images/{{receipt}}/{{frame}}{_end}", repeats=True)
    def _(bench, end=_end):
        yield partial(bench.get, f"/studies/{bench.live_uid}/images/{bench.receipt}/1{end}")


@case("POST /find", repeats=True)
def _(bench):
    yield partial(bench.browser.submit, "/find", bench.get("/"), text=bench.patient)


@case("GET /find/{token}", repeats=True)
def _(bench):
    found = bench.browser.submit("/find", bench.get("/"), text=bench.patient)
    yield partial(bench.get, found.headers["location"])


@case("GET /resume/{token}", repeats=True)
def _(bench):
    yield partial(bench.get, "/resume/expired")

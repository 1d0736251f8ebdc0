"""The calls of the Python API."""

from collections import deque
from datetime import date
from functools import partial

from benchmarks.scale.cases.case import case
from laserscar_pacs import api


def _exhaust(rows):
    deque(rows, maxlen=0)


@case("open_results", repeats=True)
def _(_):
    def work():
        with api.open_results():
            pass

    yield work


for _rows in ("images", "eyes", "studies", "grades", "reviews", "scores", "history"):

    @case(f"Results.{_rows} of a patient", repeats=True)
    def _(bench, rows=_rows):
        call, wanted = getattr(bench.results, rows), api.Filters(patient=bench.patient)
        yield lambda: _exhaust(call(wanted))

    @case(f"Results.{_rows} of a day", repeats=True)
    def _(bench, rows=_rows):
        call, day = getattr(bench.results, rows), date.fromisoformat(bench.day)
        yield lambda: _exhaust(call(api.Filters(since=day, until=day)))


@case("Results.stats", repeats=True)
def _(bench):
    yield bench.results.stats


@case("Model")
def _(_):
    yield api.Model


@case("Model.score", repeats=True)
def _(bench):
    yield partial(api.Model().score, bench.photo)

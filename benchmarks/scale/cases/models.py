"""Changing the model, and starting or stopping a rescoring."""

from functools import partial

from benchmarks.scale.cases.case import case, commands, form, steps
from benchmarks.scale.sites import SECOND_MODEL
from laserscar_pacs import api
from laserscar_pacs.db import registry
from laserscar_pacs.db.states import RunJob, RunState
from laserscar_pacs.db.work import runs


def _end_runs(bench):
    with bench.site.database.write() as tx:
        for run in runs.in_states(tx, runs.OPEN):
            runs.end(tx, run.id, RunState.STOPPED)


def _open_run(bench, state=RunState.SCORING):
    with bench.site.database.write() as tx:
        run = runs.begin(tx, RunJob.MANUAL, registry.active_hash(tx), api.Filters(), "benchmark")
        runs.update(tx, run, state=state)
    return {"run": run}


def _activate_the_second(bench):
    with bench.site.database.write() as tx:
        registry.activate(tx, active := registry.find(tx, SECOND_MODEL).hash, "benchmark")
    return {"active": active}


commands("models add shipped", "rescore --patient {patient}", repeats=False)
steps("models shadow {second_model}", "models shadow --off")
form("/operations/rescore", "/operations", tidy=_end_runs)
form("/operations/stop", "/operations", _open_run, run="{run}")
form(
    "/operations/approve",
    "/operations",
    partial(_open_run, state=RunState.AWAITING_APPROVAL),
    _end_runs,
)
form("/operations/rollback", "/operations", _activate_the_second, _end_runs, active="{active}")


@case("models rollback --no-wait")
def _(bench):
    _activate_the_second(bench)
    yield partial(bench.command, "models rollback --no-wait")
    _end_runs(bench)


@case("rescore --dry-run, with every study due")
def _(bench):
    _activate_the_second(bench)
    yield partial(bench.command, "rescore --dry-run")
    bench.command("models rollback --no-wait")
    _end_runs(bench)


@case("models activate", whole=True)
def _(bench):
    yield partial(bench.command, f"models activate {SECOND_MODEL} --override benchmark")
    bench.command("models rollback --no-wait")
    _end_runs(bench)

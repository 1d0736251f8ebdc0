"""The jobs of a running node."""

import json
from functools import partial

from benchmarks.scale.cases.case import case
from benchmarks.scale.sites import today
from laserscar_pacs.db.search import changes
from laserscar_pacs.jobs.analysis.acceptance import measure_now
from laserscar_pacs.jobs.lifecycle.rescore import start_nightly
from laserscar_pacs.jobs.lifecycle.rescore_steps import advance_runs
from laserscar_pacs.jobs.operations.erasures import finish_erasures
from laserscar_pacs.jobs.operations.purge import purge
from laserscar_pacs.jobs.prepare import prepare
from laserscar_pacs.jobs.sources.adt import answer_message
from tests.support.share import Share
from tests.support.site import Site, photograph, study
from tests.support.systems import merge_message


@case("node: start")
def _(bench):
    yield partial(prepare, bench.node)


@case("node: an idle turn of the frequent jobs", repeats=True)
def _(bench):
    site, node = bench.site, bench.node

    def work():
        site.score(), site.report(), site.deliver()
        start_nightly(node), advance_runs(node), finish_erasures(node)
        changes.stamp(site.database)

    site.settle()
    yield work


@case("node: an idle turn of retention", repeats=True)
def _(bench):
    yield partial(purge, bench.node)


@case("node: a returning patient's study, from arrival to delivery")
def _(bench):
    [stored] = bench.site.sql(
        "SELECT header FROM studies WHERE study_instance_uid = :u", u=bench.uid
    )
    known = {name: json.loads(stored[0])[name] for name in ("patient_name", "birth_date", "sex")}
    bench.visit()
    header = study(bench.patient, study_date=today(), **known)
    yield partial(bench.site.settle, *(photograph(header, side) for side in "RRLL"))
    bench.command(f"studies withdraw {header.study_instance_uid}")
    bench.site.settle()


@case("node: the hourly measurement of the model", whole=True)
def _(bench):
    yield partial(measure_now, bench.node)


@case("node: an ADT merge")
def _(bench):
    old = bench.visit().patient_id
    message = merge_message(f"{old}^^^^MR", f"{bench.fresh}^^^^MR", number=old)
    yield partial(answer_message, bench.node, message.encode())
    bench.site.settle()


@case("node: a 250 kB ADT message of delimiters", target="a quick refusal")
def _(bench):
    message = merge_message(name="^~&|" * 62_500).encode()

    def work():
        assert b"MSA|AE" in answer_message(bench.node, message)

    yield work
    bench.command("messages dismiss --all")


@case("node: an idle folder of 20,000 files, for 5 s", whole=True, target="0.15")
def _(bench):
    with Site(bench.file, None, bench.node.store.bundle_folder(bench.active)) as site:
        share, scans = Share(site), 60
        for number in range(20_000):  # once it is accounted for, any file costs the same
            share.put(f"P{number // 4}/20260301_L_{number}.xml", b"<Scan/>")
        share.wait()

        def work():
            for _ in range(scans):
                site.advance(5)
                share.watcher.scan()

        yield work, scans, "scan"

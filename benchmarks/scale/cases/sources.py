"""The ways in which photographs arrive, other than C-STORE."""

import json
from functools import partial

from benchmarks.scale.cases.case import case
from benchmarks.scale.sites import today
from laserscar_pacs.jobs.operations import accounts
from tests.support.archive import FaultyArchive
from tests.support.command import laserscar
from tests.support.network import part10
from tests.support.site import photograph, study


@case("ingest")
def _(bench):
    yield partial(bench.command, f"ingest {bench.photo}")
    bench.site.settle()


for _path in ("/dicomweb/studies", "/dicomweb/studies/{uid}"):

    @case(f"POST {_path}")
    def _(bench, path=_path):
        header = study(bench.fresh, study_date=today())
        part = part10(photograph(header, "R"))
        body = b"--edge\r\nContent-Type: application/dicom\r\n\r\n%s\r\n--edge--\r\n" % part
        headers = {
            "Authorization": f"Bearer {accounts.add_token(bench.node, 'camera', 'benchmark')}",
            "Content-Type": 'multipart/related; type="application/dicom"; boundary=edge',
        }
        address, post = path.format(uid=header.study_instance_uid), bench.browser.post
        yield lambda: post(address, content=body, headers=headers).raise_for_status()
        accounts.revoke_token(bench.node, "camera", "benchmark")
        bench.site.settle()


@case("backfill --dry-run")
def _(bench):
    with FaultyArchive() as archive:
        line = f"backfill --dry-run --from {archive.address} --method get --patient {bench.patient}"
        yield partial(bench.command, line)


@case("reconcile")
def _(bench):
    with FaultyArchive() as archive:
        archive.objects.append(photograph(study(bench.fresh, study_date=today()), "R"))
        bench.site.settle(*archive.objects)
        settings = json.dumps({"archive": archive.address, "method": "get"})
        environment = bench.site.environment() | {"LASERSCAR_RECONCILIATION": settings}

        def work():
            ran = laserscar("reconcile", env=environment)
            assert not ran.code, ran.out + ran.err

        yield work

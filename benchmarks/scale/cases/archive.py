"""Work on the whole archive, and on large parts of it."""

from functools import partial

from benchmarks.scale.cases.case import case, commands, steps

commands(
    "models evidence",
    "models evidence {second_model}",
    "models compare {second_model}",
    "verify",
    whole=True,
    repeats=False,
)


@case("test-set lock --share 0.2", whole=True)
def _(bench):
    yield partial(bench.command, "test-set lock --share 0.2")
    bench.command("test-set unlock --yes")


@case("results --level image --format csv", whole=True)
def _(bench):
    line = f"results --level image --format csv --output {bench.file}"
    yield partial(bench.command, line), bench.site.images, "image"


@case("dataset export of a day")
def _(bench):
    folder = bench.file
    yield partial(
        bench.command, f"dataset export --since {bench.day} --until {bench.day} --out {folder}"
    )


@case("backup", whole=True)
def _(bench):
    yield partial(bench.command, f"backup {bench.scratch}/backup"), bench.site.images, "image"


@case("db move", whole=True)
def _(bench):
    if bench.site.database.file and bench.postgres:
        url = bench.postgres.database("moved", is_new=True)
        yield partial(bench.command, f"db move {url}"), bench.site.images, "image"
    else:
        yield None


steps("test-set lock --patient {patient}", "test-set unlock --yes")
steps("restore --in-place", "release", whole=True)

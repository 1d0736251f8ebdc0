"""What a case is, and short ways to declare the usual kinds.

A case is a generator. It prepares, yields the work to time, and then tidies up, so that the site
can be used again. With the work it may yield a count and a unit, for a time per unit.
"""

from collections import ChainMap
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from tests.support.web import PASSWORD


@dataclass(frozen=True)
class Case:
    """One row of the table."""

    name: str
    prepare: Callable
    repeats: bool = False  # it changes nothing that matters, so a quick one is run several times
    whole: bool = False  # it goes through the whole archive, or does not depend on the site
    target: str = ""


CASES: list[Case] = []


def case(name, **options):
    def add(generator):
        CASES.append(Case(name, contextmanager(generator), **options))
        return generator

    return add


def commands(*lines, codes=(0,), **options):
    for line in lines:

        @case(line, **{"repeats": True} | options)
        def _(bench, line=line):
            yield partial(bench.command, line.format_map(bench), codes=codes)


def program(line, target="", **options):
    @case(f"{line} (with start-up)", target=target, **options)
    def _(bench):
        yield partial(bench.program, line.format_map(bench))


def pages(*paths, **options):
    for path in paths:

        @case(f"GET {path}", repeats=True, **options)
        def _(bench, path=path):
            yield partial(bench.get, path.format_map(bench))


def correction(name, line, set_up=lambda bench: {"new": bench.visit()}):
    """Add a command that changes what `set_up` makes for it, and leave the node at rest."""

    @case(name)
    def _(bench):
        yield partial(bench.command, line.format_map(ChainMap(set_up(bench), bench)))
        bench.site.settle()


def form(route, page, set_up=lambda bench: {}, tidy=lambda bench: bench.site.settle(), **fields):
    """Add a form. `set_up` gives the values for `route`, `page` and the fields."""

    @case(f"POST {route}")
    def _(bench):
        values = ChainMap(set_up(bench), bench)
        filled = {name: str(value).format_map(values) for name, value in fields.items()}
        yield bench.form(route.format_map(values), page.format_map(values), **filled)
        tidy(bench)


def steps(*lines, **options):
    """Add a case for each of these commands. The others run before and after it, untimed."""
    for timed, line in enumerate(lines):

        @case(line, **options)
        def _(bench, timed=timed):
            works = [
                partial(bench.command, each.format_map(bench), stdin=PASSWORD) for each in lines
            ]
            for work in works[:timed]:
                work()
            yield works[timed]
            for work in works[timed + 1 :]:
                work()

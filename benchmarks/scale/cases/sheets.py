"""Importing grades and treated patients."""

import json
from functools import partial

import openpyxl

from benchmarks.scale.cases.case import case


def _import(bench, group, heading, rows):
    file = bench.sheet(heading, *rows)
    yield partial(bench.command, f"{group} import {file}"), len(rows), "row"
    undo = (
        f"grades undo {_last_import(bench)}"
        if group == "grades"
        else f"corrections undo {bench.last_correction}"
    )
    bench.command(undo)
    bench.site.put_back()


def _last_import(bench):
    return bench.one("SELECT max(id) FROM grade_imports")


def _grade_rows(bench):
    return [
        (each[0], "RL"[n % 2], "no" if n % 20 else "yes")
        for n, each in enumerate(bench.sheet_studies)
    ]


@case("grades import", target="0.25 ms a row")
def _(bench):
    yield from _import(bench, "grades", ("accession", "eye", "laser"), _grade_rows(bench))


@case("grades undo")
def _(bench):
    file = bench.sheet(("accession", "eye", "laser"), *_grade_rows(bench))
    bench.command(f"grades import {file}")
    yield partial(bench.command, f"grades undo {_last_import(bench)}")
    bench.site.put_back()


for _who, _spelling in {"unknown": "X{}", "known": "{}", "nearly matching": "00{}"}.items():

    @case(f"patients import of {_who} patients", target="0.25 ms a row")
    def _(bench, spelling=_spelling):
        born = {
            patient: json.loads(header)["birth_date"] for _, patient, header in bench.sheet_studies
        }
        rows = [(spelling.format(patient), "L", day) for patient, day in born.items()]
        yield from _import(bench, "patients", ("patient", "eye", "birth date"), rows)


for _which, _column in {
    "a clean workbook": 0,
    "a workbook with a cell in column XFD": 16_384,
}.items():

    @case(f"grades import --dry-run of {_which}", target="as the clean file" * bool(_column))
    def _(bench, column=_column):
        book, file = openpyxl.Workbook(), f"{bench.file}.xlsx"
        for number, row in enumerate([("accession", "eye", "laser"), *_grade_rows(bench)[:500]], 1):
            book.active.append(row)
            if column:
                book.active.cell(number, column).number_format = "0.0"
        book.save(file)
        yield partial(bench.command, f"grades import --dry-run {file}")

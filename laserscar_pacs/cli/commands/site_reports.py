"""`laserscar report`: the go-live and monthly reports."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from laserscar_pacs.cli import options, output
from laserscar_pacs.cli.context import actor, node_of
from laserscar_pacs.cli.groups import command_group
from laserscar_pacs.errors import InputError

if TYPE_CHECKING:
    from laserscar_pacs.jobs.node import Node

app = command_group("Make the go-live and monthly reports for the clinical safety officer.")


def _check_page(file: Path | None) -> Path | None:
    if file and file.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            "a report is a web page, so its name must end in .html. For a PDF, print it from a "
            "browser"
        )
    if file and not file.parent.is_dir():
        raise InputError(f"there is no folder {file.parent}")
    return file


Page = Annotated[
    Path | None,
    typer.Option(
        "--output",
        metavar="FILE",
        callback=_check_page,
        help="The HTML file to write. For a PDF, print this file from a browser. Default: "
        "KIND-report-NUMBER.html.",
    ),
]
NoPatientData = Annotated[
    bool,
    typer.Option(
        "--no-patient-data",
        help="Leave out the appendix of missed scars. It is the only part with patient IDs and "
        "photographs.",
    ),
]


@app.command("go-live")
def go_live(
    context: typer.Context,
    since: options.Since = None,
    until: options.Until = None,
    test_set: Annotated[
        bool,
        typer.Option(
            "--test-set", help="Measure accuracy only on the patients of the locked test set."
        ),
    ] = False,
    file: Page = None,
    no_patient_data: NoPatientData = False,
) -> None:
    """Make the report for the decision to go live.

    Without dates, the report covers every study. The node keeps the report under a number, without
    its patient data.
    """
    from laserscar_pacs.jobs.analysis.acceptance import record_stated_limits
    from laserscar_pacs.jobs.analysis.site_report.keep import make_go_live

    with node_of(context) as node:
        record_stated_limits(node, actor())
        number = make_go_live(node, actor(), since, until, test_set=test_set)
        _save(node, number, file, not no_patient_data)


@app.command()
def monthly(
    context: typer.Context,
    month: Annotated[
        str | None,
        typer.Option(
            metavar="YYYY-MM", help="The month to report on. Default: the last complete month."
        ),
    ] = None,
    file: Page = None,
    no_patient_data: NoPatientData = False,
) -> None:
    """Make the report on one month.

    The node keeps the report under a number, without its patient data.
    """
    from laserscar_pacs.jobs.analysis.acceptance import record_stated_limits
    from laserscar_pacs.jobs.analysis.site_report.keep import make_monthly
    from laserscar_pacs.support.dates import read_month

    first_day = None if month is None else read_month(month)
    with node_of(context) as node:
        record_stated_limits(node, actor())
        _save(node, make_monthly(node, actor(), first_day), file, not no_patient_data)


@app.command("list")
def list_(context: typer.Context, format_: output.FormatOption = output.Format.TABLE) -> None:
    """List the reports that the node has kept, including the scheduled ones."""
    from laserscar_pacs.jobs.analysis.site_report.keep import Listed, list_reports

    with node_of(context) as node, node.database.read() as tx:
        output.write(format_, [each.name for each in fields(Listed)], map(vars, list_reports(tx)))


@app.command()
def save(
    context: typer.Context,
    number: Annotated[
        int, typer.Argument(min=1, max=2**62, help="The number that `laserscar report list` shows.")
    ],
    file: Page = None,
    no_patient_data: NoPatientData = False,
) -> None:
    """Save another copy of a report, with the figures that it had when it was made."""
    with node_of(context) as node:
        _save(node, number, file, not no_patient_data)


def _save(node: "Node", number: int, file: Path | None, patient_data: bool) -> None:
    from laserscar_pacs.jobs.analysis.site_report.keep import copy_of, list_reports

    page = copy_of(node, number, actor(), patient_data=patient_data)
    with node.database.read() as tx:
        [report] = list_reports(tx, number)
    file = file or Path(report.file_name)
    with output.create_private(file, "w") as stream:
        stream.write(page)
    print(f"Wrote report {number}, on {report.since} to {report.until}, to {file}.")
    print(f"Limits: {report.limits}. Missed scars in the period: {report.missed_scars}.")
    if patient_data and report.missed_scars:
        print(
            "The file holds patient data. For a copy without it, run: laserscar report save "
            f"{number} --no-patient-data"
        )

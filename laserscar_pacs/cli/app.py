"""The entry point: the list of commands, and errors as one line and an exit status."""

import atexit
import gc
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from laserscar_pacs.cli.commands import (
    accounts,
    audit,
    backfill,
    backup,
    corrections,
    dataset,
    demo,
    grades,
    ingest,
    messages,
    models,
    operate,
    query,
    rescore,
    sample,
    score,
    setup,
    site_reports,
    training,
)
from laserscar_pacs.errors import InputError, LaserscarError
from laserscar_pacs.support.progress_display import showing_progress

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # it would print local variables, and patients with them
    rich_markup_mode=None,
)
db = typer.Typer(no_args_is_help=True, help="Manage the database.")
db.command()(setup.upgrade)
db.command()(setup.move)
for name, group in {
    "db": db,
    "models": models.app,
    "patients": corrections.patients,
    "studies": corrections.studies,
    "corrections": corrections.corrections,
    "messages": messages.app,
    "grades": grades.grades,
    "test-set": grades.test_set,
    "sample": sample.app,
    "dataset": dataset.app,
    "report": site_reports.app,
    "users": accounts.users,
    "tokens": accounts.tokens,
}.items():
    app.add_typer(group, name=name)

for command in (
    operate.serve,
    demo.demo,
    score.score,
    ingest.ingest,
    query.results,
    query.stats,
    grades.trial,
    audit.audit,
    operate.status,
    operate.health,
    setup.doctor,
    setup.init,
    operate.resend,
    operate.resolve,
    operate.verify,
    rescore.rescore,
    backfill.backfill,
    backfill.reconcile,
    backup.backup,
    backup.restore,
    backup.release,
    training.train,
    training.evaluate,
    training.calibrate,
    training.paper,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(version("laserscar-pacs"))
        raise typer.Exit


@app.callback()
def options(
    context: typer.Context,
    config: Annotated[
        Path | None,
        typer.Option(
            envvar="LASERSCAR_CONFIG",
            metavar="FILE",
            help="The settings. Default: laserscar.toml, if this folder has one.",
        ),
    ] = None,
    no_progress: Annotated[
        bool,
        typer.Option(
            "--no-progress",
            help="Do not show progress. Without this option, a command that takes over two seconds "
            "shows its progress on standard error.",
        ),
    ] = False,
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find laser-treatment scars in fundus photographs, and report a triage pathway.

    Decision support, not a certified medical device.
    """
    context.obj = config
    if not no_progress and context.invoked_subcommand != "serve":  # `serve` writes only its log
        context.with_resource(showing_progress())


def main() -> None:
    # Importing makes many objects and no garbage. Searching them, then and at exit, slows a query.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app()
    except LaserscarError as error:
        print(f"laserscar: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except UnicodeEncodeError as error:
        print(f"laserscar: some text is not valid {error.encoding}", file=sys.stderr)
        sys.exit(InputError.exit_code)

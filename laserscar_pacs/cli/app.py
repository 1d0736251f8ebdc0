"""The entry point: the list of commands, and errors as one line and an exit status."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from laserscar_pacs.cli import groups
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
    patients,
    query,
    rescore,
    sample,
    score,
    setup,
    site_reports,
    studies,
    training,
)
from laserscar_pacs.errors import InputError, LaserscarError
from laserscar_pacs.support.progress_display import showing_progress

app = typer.Typer(
    cls=groups.CommandList,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # it would print local variables, and patients with them
    rich_markup_mode=None,
)
COMMANDS: dict[str, dict[str, Callable[..., None] | typer.Typer]] = {
    groups.ADMINISTRATOR: {
        "demo": demo.demo,
        "init": setup.init,
        "doctor": setup.doctor,
        "serve": operate.serve,
        "status": operate.status,
        "health": operate.health,
        "resend": operate.resend,
        "resolve": operate.resolve,
        "ingest": ingest.ingest,
        "backfill": backfill.backfill,
        "reconcile": backfill.reconcile,
        "backup": backup.backup,
        "restore": backup.restore,
        "release": backup.release,
        "verify": operate.verify,
        "audit": audit.audit,
        "db": setup.db,
        "users": accounts.users,
        "tokens": accounts.tokens,
        "patients": patients.patients,
        "corrections": corrections.corrections,
        "messages": messages.app,
    },
    groups.GRADER: {
        "studies": studies.studies,
        "sample": sample.app,
    },
    groups.ANALYST: {
        "results": query.results,
        "stats": query.stats,
        "trial": grades.trial,
        "grades": grades.grades,
        "test-set": grades.test_set,
        "report": site_reports.app,
    },
    groups.ENGINEER: {
        "score": score.score,
        "evaluate": training.evaluate,
        "calibrate": training.calibrate,
        "train": training.train,
        "paper": training.paper,
        "rescore": rescore.rescore,
        "dataset": dataset.app,
        "models": models.app,
    },
}
for heading, commands in COMMANDS.items():
    for name, command in commands.items():
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=heading)
        else:
            app.command(name, rich_help_panel=heading)(command)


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
            help="The settings file. Default: laserscar.toml, if the current folder has that file.",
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
        typer.Option(
            "--version", callback=_show_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """Find laser-treatment scars in fundus photographs, and report a triage pathway.

    This is decision support, not a certified medical device.

    Start with `laserscar demo`. For the options of a command, run `laserscar COMMAND --help`. A
    command exits with 0 on success, 1 on failure, and 2 if its options or its input are wrong.
    Results go to standard output. Progress and errors go to standard error.
    """
    context.obj = config
    # `serve` writes only its log, and under torchrun only the first process speaks.
    is_quiet = context.invoked_subcommand == "serve" or os.environ.get("RANK", "0") != "0"
    if not (no_progress or is_quiet):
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
        print(
            f"laserscar: some text in the input or the output is not valid {error.encoding}",
            file=sys.stderr,
        )
        sys.exit(InputError.exit_code)

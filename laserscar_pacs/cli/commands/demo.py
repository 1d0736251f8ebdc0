"""The `demo` command."""

import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from laserscar_pacs.cli import output
from laserscar_pacs.cli.context import image_files, settings_of
from laserscar_pacs.errors import StorageError
from laserscar_pacs.rules.triage import Side
from laserscar_pacs.support.progress_display import progress_paused

if TYPE_CHECKING:
    from laserscar_pacs.demo.run import StudyOutcome

DEFAULT_OUT = Path("laserscar-demo")


def demo(
    context: typer.Context,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH...]",
            help="Your own photographs, as files or folders. Default: drawn sample images.",
        ),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder in which the reports are saved.")
    ] = DEFAULT_OUT,
    web: Annotated[
        bool,
        typer.Option(
            "--web", help="Keep the node running afterwards, so that you can try the web pages."
        ),
    ] = False,
) -> None:
    """Try the node on sample studies, and show their reports.

    The command starts a temporary node and a receiver on this machine, and sends studies to the
    node over DICOM. It needs no settings, and sends nothing to any other machine.
    """
    settings = settings_of(context)
    files = image_files(paths) if paths else []

    from laserscar_pacs.demo.run import run_demo
    from laserscar_pacs.demo.studies import own_studies, sample_studies

    try:
        out.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="run-", dir=out))
    except OSError as error:
        raise StorageError(f"cannot write to the folder {out}: {error.strerror}") from None
    studies = own_studies(files) if files else sample_studies()
    with run_demo(settings, studies, folder, partial(print, file=sys.stderr), web) as running:
        _show(running.outcomes, folder)
        if web:
            running.supervisor.stop_on_signals()
            print(f"\n{running.open_to_visitors()}\nPress Ctrl-C to stop the demo.", flush=True)
            with progress_paused():
                running.supervisor.keep_running()


def _show(outcomes: "Sequence[StudyOutcome]", folder: Path) -> None:
    sides = {"right eye": Side.RIGHT, "left eye": Side.LEFT}
    if any(o.report and Side.UNKNOWN in o.report.eyes for o in outcomes):
        sides["unknown side"] = Side.UNKNOWN
    rows = [
        {"study": o.title, "pathway": o.report.pathway.name if o.report else "no report"}
        | {name: o.report and o.report.eyes.get(side, "-") for name, side in sides.items()}
        for o in outcomes
    ]
    print()
    output.write_table(["study", *sides, "pathway"], rows)
    for outcome in outcomes:
        print(output.printable(f"\n{outcome.title}"))
        for line in outcome.notes:
            print(output.printable(f"  {line}"))
    if told := [outcome for outcome in outcomes if outcome.hl7_message]:
        shown = next((o for o in told if o.report and "present" in o.report.eyes.values()), told[0])
        print(
            output.printable(f'\nThe same result as an HL7 message, for the study "{shown.title}":')
        )
        for segment in shown.hl7_message.splitlines():
            print(output.printable(f"  {segment}"))
    print(f"\nThe reports are saved as DICOM SR files and HL7 messages in {folder.absolute()}")

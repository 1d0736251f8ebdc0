"""Commands for running a node: `serve`, `status`, `health`, `resend`, `resolve` and `verify`."""

import sys
from dataclasses import asdict
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from laserscar_pacs.cli import options, output
from laserscar_pacs.cli.context import actor, node_of, settings_of
from laserscar_pacs.cli.output import Format, FormatOption
from laserscar_pacs.errors import DatabaseError, InputError, LaserscarError
from laserscar_pacs.service import Role, processes_of

if TYPE_CHECKING:
    from laserscar_pacs.jobs.analysis.acceptance import LimitReading
    from laserscar_pacs.jobs.operations.status import Status

PROBLEMS_SHOWN_OF_A_KIND = 10
Roles = Annotated[
    list[Role] | None,
    typer.Option(
        case_sensitive=False,
        help="Only this role. The listener receives images, the worker scores and reports them, "
        "and web serves the pages and the API. You can repeat this option. Default: all roles.",
    ),
]


def serve(context: typer.Context, role: Roles = None) -> None:
    """Run the node.

    The command creates the data folder and the database if they do not exist. It starts the node's
    processes, and restarts any that dies. Stop it with Ctrl-C or SIGTERM.
    """
    settings = settings_of(context)

    from laserscar_pacs.service import supervisor

    supervisor.serve(settings, role or list(Role))


def status(
    context: typer.Context,
    format_: options.TextOrJson = "table",
) -> None:
    """Show what the node is doing, and each problem with its remedy.

    The command exits with 0 even if there are problems. A problem disappears when its cause is
    removed.
    """
    from laserscar_pacs.db.schema import migrate
    from laserscar_pacs.jobs.node import connect
    from laserscar_pacs.jobs.operations.problem import Problem
    from laserscar_pacs.jobs.operations.status import Status, read_status

    with connect(settings_of(context)) as node:
        try:
            migrate.require_current(node.database)
            snapshot = read_status(node)
        except DatabaseError as error:
            problem = Problem("database", str(error), "Find the cause with: laserscar doctor")
            snapshot = Status(node.settings.mode, node.database.name, problems=[problem])
    print(output.to_json(asdict(snapshot), 2) if format_ == "json" else _status_text(snapshot))


def health(context: typer.Context, role: Roles = None) -> None:
    """Check that the node is running on this machine, for a monitoring probe.

    The command exits with 0 if the database answers and the processes of the roles are alive.
    """
    from laserscar_pacs.jobs.node import runs_here

    with node_of(context) as node:
        dead = [
            name
            for each in role or Role
            for name in processes_of(each, node.settings)
            if not runs_here(node, name)
        ]
    if dead:
        raise LaserscarError(f"no {' or '.join(dead)} is running on this machine")


def resend(
    context: typer.Context,
    study: Annotated[
        list[str] | None,
        typer.Option(
            metavar="UID",
            help="Send the latest results of the study with this Study Instance UID, even if they "
            "were sent before or the study arrived in silent mode. This is refused while an image "
            "of the study waits to be scored. You can repeat this option.",
        ),
    ] = None,
    destination: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Only this destination. Default: all destinations."),
    ] = None,
    cancel: Annotated[
        bool,
        typer.Option(
            "--cancel",
            help="Cancel the unsent deliveries of --destination, instead of sending them. With "
            "--study, cancel only the deliveries of that study.",
        ),
    ] = False,
) -> None:
    """Send refused and waiting deliveries again now.

    The command only queues the deliveries. The running node sends them.
    """
    from laserscar_pacs.jobs.delivery import resend

    if cancel and not destination:
        raise InputError("--cancel needs --destination")
    with node_of(context) as node:
        if cancel and destination:
            count = resend.cancel_deliveries(node, destination, study or [], actor())
        elif study:
            count = resend.resend_studies(node, study, destination, actor())
        else:
            count = resend.resend_failed(node, destination, actor())
    print(f"Deliveries {'cancelled' if cancel else 'queued'}: {count}")


def resolve(
    context: typer.Context,
    study: options.StudyArgument,
    keep: Annotated[
        list[int] | None,
        typer.Option(
            metavar="RECEIPT",
            help="This receipt is correct. The node sets aside the receipts that contradict it. "
            "You can repeat this option.",
        ),
    ] = None,
    patient_of: Annotated[
        int | None,
        typer.Option(
            metavar="RECEIPT", help="All images of the study belong to the patient of this receipt."
        ),
    ] = None,
    format_: FormatOption = Format.TABLE,
) -> None:
    """Resolve a study that is held because its images contradict each other.

    Without options, the command lists the study's receipts. A receipt is the record of one object
    that arrived. Then decide with --keep or --patient-of. No file is deleted, and `laserscar
    corrections undo` undoes your decision. Correct the study in the PACS too.
    """
    from laserscar_pacs.jobs.corrections import resolve

    if keep and patient_of is not None:
        raise InputError("give --keep or --patient-of, not both")
    with node_of(context) as node:
        if keep:
            still_held = resolve.keep(node, study, keep, actor())
        elif patient_of is not None:
            still_held = resolve.assign_patient(node, study, patient_of, actor())
        else:
            output.write(format_, resolve.COLUMNS, resolve.describe_receipts(node, study))
            print(
                "If the study is held, decide with --keep or --patient-of RECEIPT.", file=sys.stderr
            )
            return
    print(f"Recorded, but the study is still held: {still_held}" if still_held else "Resolved.")


def verify(context: typer.Context, format_: FormatOption = Format.TABLE) -> None:
    """Check the stored files, and list those that are missing, damaged or orphaned.

    The command changes nothing. It exits with 1 if an image or a model is missing or damaged. To
    repair an image, send it to the node again.

    An orphan is a file that the node never acknowledged, or a second copy. It may hold patient
    data, so delete it.
    """
    from laserscar_pacs.jobs.operations.verify import verify_store

    with node_of(context) as node:
        found = list(verify_store(node))
    output.write(format_, ["kind", "file", "sop_instance_uid"], map(asdict, found))
    if any(each.kind != "orphan" for each in found):
        raise typer.Exit(1)


def _limits_text(limits: "list[LimitReading]") -> str:
    if not limits:
        return "none is set under [acceptance], so nothing shows that the model is safe here"
    return ", ".join(f"{each.setting}: {each.state.caption}" for each in limits)


def _status_text(status: "Status") -> str:
    def tally(counts: dict[str, int]) -> str:
        return ", ".join(f"{name}: {count}" for name, count in counts.items()) or "none"

    wait = status.oldest_wait_seconds
    facts = {
        "Mode": status.mode,
        "Database": status.database,
        "Model": f"{status.model_name} ({status.model[:12]})" if status.model else "none",
        "Running": ", ".join(f"{p['name']} on {p['host']}" for p in status.processes) or "nothing",
        "Queue": f"{status.queued_images} to score" + (f", oldest {wait:.0f} s" if wait else ""),
        "Studies": tally(status.studies),
        "Unsent": tally(status.unsent),
        "Archive": status.reconciliation.summary
        if status.reconciliation
        else "never compared with the PACS",
        **({} if status.limits is None else {"Limits": _limits_text(status.limits)}),
        "Problems": str(len(status.problems) or "none"),
    }
    lines = [f"{name:<10}{value}" for name, value in facts.items()]
    by_kind = sorted(status.problems, key=lambda problem: problem.kind)
    for kind, group in groupby(by_kind, key=lambda problem: problem.kind):
        problems = list(group)
        for problem in problems[:PROBLEMS_SHOWN_OF_A_KIND]:
            study = f"study {problem.study_instance_uid}: " if problem.study_instance_uid else ""
            lines += ["", f"[{kind}] {study}{problem.detail}", f"  Remedy: {problem.remedy}"]
        if (hidden := len(problems) - PROBLEMS_SHOWN_OF_A_KIND) > 0:
            lines += ["", f"[{kind}] and {hidden} more. To see them all, add --format json."]
    return output.printable("\n".join(lines))

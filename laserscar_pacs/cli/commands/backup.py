"""The `backup`, `restore` and `release` commands."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from laserscar_pacs.cli.context import actor, node_of, settings_of
from laserscar_pacs.errors import InputError

if TYPE_CHECKING:
    from laserscar_pacs.jobs.operations.backup import Copied


def backup(
    context: typer.Context,
    folder: Annotated[
        Path, typer.Argument(help="A new folder, or the folder of an earlier backup of this node.")
    ],
) -> None:
    """Back up the database, the images and the models.

    The node can keep running. If the folder holds an earlier backup, the command copies only the
    database and the files that are new or damaged. It exits with 1 if a file could not be saved.

    A backup holds patient data. PostgreSQL needs pg_dump on the PATH.
    """
    from laserscar_pacs.jobs.operations.backup import back_up

    with node_of(context) as node:
        _conclude(back_up(node, folder, actor()))


def restore(
    context: typer.Context,
    folder: Annotated[
        Path | None, typer.Argument(help="The folder that `laserscar backup` wrote.")
    ] = None,
    in_place: Annotated[
        bool,
        typer.Option(
            "--in-place",
            help="Use this instead of a folder if you restored the data yourself, for example "
            "from a snapshot. It stops the node from sending, as after any restore.",
        ),
    ] = False,
) -> None:
    """Restore a backup into an empty database.

    Stop the node on every machine first. After a restore, the node sends nothing until you run
    `laserscar release`. If the command is interrupted, run it again. It exits with 1 if a file is
    missing or damaged.
    """
    from laserscar_pacs.jobs.node import connect
    from laserscar_pacs.jobs.operations import restore
    from laserscar_pacs.jobs.operations.status import read_status

    if in_place == bool(folder):
        raise InputError("give either the folder of a backup, or --in-place")
    with connect(settings_of(context)) as node:
        if folder:
            copied = restore.restore(node, folder, actor())
        else:
            restore.hold(node, actor())
        status = read_status(node)
    held = next(problem for problem in status.problems if problem.kind == "restored")
    print(f"Note that {held.detail}.\n{held.remedy}")
    for name, count in status.unsent.items():
        print(
            f"Deliveries that wait for {name}: {count}. It may have received them, or newer "
            "results, after the backup was made."
        )
    if folder:
        _conclude(copied)


def release(context: typer.Context) -> None:
    """Allow a restored node to send reports again.

    First repeat the erasures, corrections, reviews and changes of model that were made after the
    backup.
    """
    from laserscar_pacs.jobs.operations import restore

    with node_of(context) as node:
        restore.release(node, actor())
    print("Released. The node can send again.")


def _conclude(copied: "Copied") -> None:
    print(f"Copied the database and the models. Files: {copied.files}.")
    for fault in copied.faults.values():
        print(f"laserscar: {fault}", file=sys.stderr)
    if copied.faults:
        raise typer.Exit(1)

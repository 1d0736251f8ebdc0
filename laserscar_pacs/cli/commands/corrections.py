"""The `corrections` commands."""

from typing import Annotated

import typer

from laserscar_pacs.cli import output
from laserscar_pacs.cli.context import actor, node_of
from laserscar_pacs.cli.groups import command_group
from laserscar_pacs.cli.output import Format, FormatOption

corrections = command_group("List the corrections that people have made, and undo them.")


@corrections.command("list")
def list_(context: typer.Context, format_: FormatOption = Format.TABLE) -> None:
    """List the corrections, each with its number.

    Corrections are imports of treated eyes, merged and parted patients, moved and withdrawn
    studies, resolved holds, rejection notes and changes of side.
    """
    from laserscar_pacs.jobs.corrections import correct

    with node_of(context) as node, node.database.read() as tx:
        output.write(format_, correct.COLUMNS, correct.list_corrections(tx))


@corrections.command()
def undo(
    context: typer.Context,
    number: Annotated[
        int,
        typer.Argument(
            min=1, max=2**62, help="The number that `laserscar corrections list` shows."
        ),
    ],
) -> None:
    """Undo a correction. The running node revises any report that changes."""
    from laserscar_pacs.jobs.corrections import correct

    with node_of(context) as node:
        correct.undo(node, number, actor())
    print("Undone. The running node revises any report that changes.")


def say_recorded(number: int) -> None:
    print(f"Recorded as correction {number}. The running node revises any report that changes.")

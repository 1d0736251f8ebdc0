"""The `messages` commands, for what an HL7 feed sent and the node refused."""

from dataclasses import asdict
from typing import Annotated

import typer

from laserscar_pacs.cli import output
from laserscar_pacs.cli.context import actor, node_of
from laserscar_pacs.cli.groups import command_group
from laserscar_pacs.cli.output import Format, FormatOption
from laserscar_pacs.errors import InputError
from laserscar_pacs.support.captions import counted

COLUMNS = ("number", "received_at", "sender", "control_id", "event", "refusal")

app = command_group("List the HL7 messages that the node refused, and dismiss them.")


@app.command("list")
def list_(context: typer.Context, format_: FormatOption = Format.TABLE) -> None:
    """List the refused messages, each with the reason.

    The list names no patient. Use the control ID to find a message in the sender's log.
    """
    from laserscar_pacs.db import feed

    with node_of(context) as node, node.database.read() as tx:
        rows = [asdict(each) | {"number": each.id} for each in feed.refused(tx)]
    output.write(format_, COLUMNS, rows)


@app.command()
def dismiss(
    context: typer.Context,
    numbers: Annotated[
        list[int] | None, typer.Argument(help="The numbers that `laserscar messages list` shows.")
    ] = None,
    all_: Annotated[bool, typer.Option("--all", help="Dismiss every refused message.")] = False,
) -> None:
    """Confirm that you have dealt with refused messages.

    `laserscar status` then no longer shows them as a problem.
    """
    from laserscar_pacs.db import feed

    if bool(numbers) == all_:
        raise InputError("give either the numbers from `laserscar messages list`, or --all")
    with node_of(context) as node, node.database.write() as tx:
        chosen = set(numbers or (each.id for each in feed.refused(tx)))
        feed.dismiss(tx, chosen, actor())
    print(f"Dismissed {counted(len(chosen), 'message')}.")

"""The `audit` command, which searches the audit trail."""

from dataclasses import fields
from datetime import datetime
from typing import Annotated

import typer

from laserscar_pacs.cli import options, output
from laserscar_pacs.cli.context import node_of
from laserscar_pacs.cli.output import Format, FormatOption, OutputOption
from laserscar_pacs.errors import InputError
from laserscar_pacs.support.dates import read_moment

_WHEN = (
    "Give a day, such as 2026-01-31, or a time, such as 2026-01-31T14:30. A time is local unless "
    "it ends in Z or an offset."
)


def _moment(text: str, *, ending: bool = False) -> datetime:
    """Return the time that `text` names; of a whole day its start, or its end if `ending`."""
    try:
        return read_moment(text, ending=ending)
    except InputError as error:
        raise typer.BadParameter(str(error)) from None


def _end(text: str) -> datetime:
    return _moment(text, ending=True)


def audit(
    context: typer.Context,
    patient: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="Only events about this patient, including lists that showed the patient. Former "
            "IDs, Other Patient IDs and other spellings of the ID match too.",
        ),
    ] = None,
    study: options.Study = None,
    user: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Only what this user or token did. For the node's own actions, write node.",
        ),
    ] = None,
    action: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WORD",
            help="Only this kind of event, such as viewed or login_failed. If you give an unknown "
            "word, the command lists all the kinds. You can repeat this option.",
        ),
    ] = None,
    since: Annotated[
        datetime | None, typer.Option(parser=_moment, metavar="WHEN", help=f"The start. {_WHEN}")
    ] = None,
    until: Annotated[
        datetime | None,
        typer.Option(parser=_end, metavar="WHEN", help=f"The end, which is included. {_WHEN}"),
    ] = None,
    format_: FormatOption = Format.TABLE,
    file: OutputOption = None,
) -> None:
    """Search the audit trail: who saw or did what, and when.

    The oldest event comes first, and times are in UTC. For the masked audit of cleared eyes, see
    `laserscar sample`.
    """
    from laserscar_pacs.db.audit import Action
    from laserscar_pacs.db.search import trail

    try:
        actions = [Action(word.lower()) for word in action or ()]
    except ValueError:
        raise InputError(f"action must be one of: {', '.join(sorted(Action))}") from None
    columns = [each.name for each in fields(trail.TrailEvent)]
    with node_of(context) as node, node.database.read() as tx:
        found = trail.find(tx, trail.Question(patient, study, user, actions, since, until))
        output.write(format_, columns, map(vars, found), file)

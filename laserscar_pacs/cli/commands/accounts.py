"""The `users` and `tokens` commands."""

import sys
from typing import Annotated

import typer

from laserscar_pacs.cli import output
from laserscar_pacs.cli.context import actor, node_of
from laserscar_pacs.cli.groups import command_group
from laserscar_pacs.cli.output import Format, FormatOption
from laserscar_pacs.db.states import UserRole
from laserscar_pacs.support.progress_display import progress_paused

users = command_group("Manage the accounts of the people who use the web pages.")
tokens = command_group("Manage the tokens with which other systems use the web API.")

UserName = Annotated[str, typer.Argument(help="The name with which the user logs in.")]
TokenLabel = Annotated[str, typer.Argument(help="The token's name, which the audit trail shows.")]
ROLES = (
    "A photographer sees the retake pages. A viewer also sees studies and site reports. A grader "
    "can also review. An administrator can also use the operations page."
)


@users.command("add")
def add_user(
    context: typer.Context,
    name: UserName,
    role: Annotated[UserRole, typer.Option(case_sensitive=False, help=ROLES)] = UserRole.VIEWER,
) -> None:
    """Add a user.

    The command asks for a password, or reads it from standard input. A password needs at least 12
    characters.
    """
    from laserscar_pacs.jobs.operations import accounts

    with node_of(context) as node:
        accounts.add_user(node, name, role, _password(), actor())
    print(f"Added the user {name}, with the role {role}.")


@users.command()
def password(context: typer.Context, name: UserName) -> None:
    """Set a new password for a user.

    This also logs the user out everywhere, and unlocks an account that was locked by wrong
    passwords.
    """
    from laserscar_pacs.jobs.operations import accounts

    with node_of(context) as node:
        accounts.change_user(node, name, actor(), password=_password())
    print(f"Changed the password of {name}.")


@users.command()
def role(
    context: typer.Context,
    name: UserName,
    role: Annotated[UserRole, typer.Argument(case_sensitive=False, help=ROLES)],
) -> None:
    """Give a user another role."""
    from laserscar_pacs.jobs.operations import accounts

    with node_of(context) as node:
        accounts.change_user(node, name, actor(), role=role)
    print(f"Changed the role of {name} to {role}.")


@users.command()
def remove(context: typer.Context, name: UserName) -> None:
    """Remove a user. The node keeps the user's reviews."""
    from laserscar_pacs.jobs.operations import accounts

    with node_of(context) as node:
        accounts.remove_user(node, name, actor())
    print(f"Removed the user {name}.")


@users.command("list")
def list_users(context: typer.Context, format_: FormatOption = Format.TABLE) -> None:
    """List the users and their roles."""
    from laserscar_pacs.jobs.operations import accounts

    with node_of(context) as node, node.database.read() as tx:
        rows = accounts.list_users(tx)
    output.write(format_, ["name", "role", "created_at"], map(vars, rows))


@tokens.command("add")
def add_token(context: typer.Context, name: TokenLabel) -> None:
    """Make a new bearer token and print it.

    Copy the token now, because the node cannot show it again.
    """
    from laserscar_pacs.jobs.operations import accounts

    with node_of(context) as node:
        print(accounts.add_token(node, name, actor()))


@tokens.command()
def revoke(context: typer.Context, name: TokenLabel) -> None:
    """Revoke a token. It stops working at once."""
    from laserscar_pacs.jobs.operations import accounts

    with node_of(context) as node:
        accounts.revoke_token(node, name, actor())
    print(f"Revoked the token {name}.")


@tokens.command("list")
def list_tokens(context: typer.Context, format_: FormatOption = Format.TABLE) -> None:
    """List the names of the tokens."""
    from laserscar_pacs.jobs.operations import accounts

    with node_of(context) as node, node.database.read() as tx:
        rows = accounts.list_tokens(tx)
    output.write(format_, ["name", "created_at"], map(vars, rows))


@progress_paused()
def _password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")

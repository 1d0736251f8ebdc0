"""The `users` and `tokens` commands."""

import sys
from typing import Annotated

import typer

from laserscar_pacs.cli import output
from laserscar_pacs.cli.context import actor, node_of
from laserscar_pacs.cli.output import Format, FormatOption
from laserscar_pacs.db.states import UserRole
from laserscar_pacs.support.progress_display import progress_paused

users = typer.Typer(no_args_is_help=True, help="Manage who may use the review page.")
tokens = typer.Typer(no_args_is_help=True, help="Manage other systems' tokens for the web API.")


@users.command("add")
def add_user(
    context: typer.Context,
    name: str,
    role: Annotated[UserRole, typer.Option(case_sensitive=False)] = UserRole.VIEWER,
) -> None:
    """Add a user. The password is asked for, or read from standard input."""
    from laserscar_pacs.jobs.operations import accounts

    with node_of(context) as node:
        accounts.add_user(node, name, role, _password(), actor())
    print(f"Added {name}, as {role}.")


@users.command()
def password(context: typer.Context, name: str) -> None:
    """Set a new password, end the user's logins, and lift any lock."""
    from laserscar_pacs.jobs.operations import accounts

    with node_of(context) as node:
        accounts.change_user(node, name, actor(), password=_password())
    print("Changed.")


@users.command()
def role(
    context: typer.Context,
    name: str,
    role: Annotated[UserRole, typer.Argument(case_sensitive=False)],
) -> None:
    """Give a user another role."""
    from laserscar_pacs.jobs.operations import accounts

    with node_of(context) as node:
        accounts.change_user(node, name, actor(), role=role)
    print("Changed.")


@users.command()
def remove(context: typer.Context, name: str) -> None:
    """Remove a user. Their reviews stay."""
    from laserscar_pacs.jobs.operations import accounts

    with node_of(context) as node:
        accounts.remove_user(node, name, actor())
    print("Removed.")


@users.command("list")
def list_users(context: typer.Context, format_: FormatOption = Format.TABLE) -> None:
    """List the users."""
    from laserscar_pacs.jobs.operations import accounts

    with node_of(context) as node, node.database.read() as tx:
        rows = accounts.list_users(tx)
    output.write(format_, ["name", "role", "created_at"], map(vars, rows))


@tokens.command("add")
def add_token(context: typer.Context, name: str) -> None:
    """Print a new bearer token. It cannot be shown again."""
    from laserscar_pacs.jobs.operations import accounts

    with node_of(context) as node:
        print(accounts.add_token(node, name, actor()))


@tokens.command()
def revoke(context: typer.Context, name: str) -> None:
    """End a token at once."""
    from laserscar_pacs.jobs.operations import accounts

    with node_of(context) as node:
        accounts.revoke_token(node, name, actor())
    print("Revoked.")


@tokens.command("list")
def list_tokens(context: typer.Context, format_: FormatOption = Format.TABLE) -> None:
    """List the tokens' names."""
    from laserscar_pacs.jobs.operations import accounts

    with node_of(context) as node, node.database.read() as tx:
        rows = accounts.list_tokens(tx)
    output.write(format_, ["name", "created_at"], map(vars, rows))


@progress_paused()
def _password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")

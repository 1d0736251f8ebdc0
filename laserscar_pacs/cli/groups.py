"""How `--help` lists commands: under the people who use them, each with its whole summary."""

from typing import Any

import typer
from typer.core import TyperGroup

ADMINISTRATOR = "Commands for the administrator"
GRADER = "Commands for the grader"
ANALYST = "Commands for the analyst"
ENGINEER = "Commands for the engineer"
HEADINGS = (ADMINISTRATOR, GRADER, ANALYST, ENGINEER, "Commands")


class CommandList(TyperGroup):
    """A group of commands that `--help` lists by heading. Typer does so only with Rich's boxes."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading in HEADINGS:
            rows = [
                (name, (command.help or "").partition("\n\n")[0])
                for name, command in self.commands.items()
                if heading == (getattr(command, "rich_help_panel", None) or "Commands")
            ]
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)


def command_group(help_: str) -> typer.Typer:
    """Make a command that has commands of its own, as `laserscar users` has."""
    return typer.Typer(cls=CommandList, no_args_is_help=True, help=help_)

import pytest
import typer

from laserscar_pacs.cli.app import app
from tests.support.command import laserscar


def every_command(command, words=()):
    yield pytest.param(command, words, id=" ".join(words) or "laserscar")
    for name, each in getattr(command, "commands", {}).items():
        yield from every_command(each, (*words, name))


@pytest.mark.parametrize(("command", "words"), list(every_command(typer.main.get_command(app))))
def test_every_command_and_option_is_described(command, words):
    texts = {"summary": command.help.partition("\n\n")[0]}
    texts |= {each.name: each.help or "" for each in command.params}
    assert [name for name, text in texts.items() if not text.endswith(".")] == []


def test_commands_are_listed_whole_under_the_people_who_use_them():
    _, *sections = laserscar("--help").out.split("\nCommands for the ")
    listed = {each.partition(":")[0]: " ".join(each.split()) for each in sections}
    assert list(listed) == ["administrator", "grader", "analyst", "engineer"]
    assert " serve Run the node. " in listed["administrator"] and " train " in listed["engineer"]
    for name, command in typer.main.get_command(app).commands.items():
        row = " ".join([name, *command.help.partition("\n\n")[0].split()])
        assert sum(row in each for each in listed.values()) == 1, name

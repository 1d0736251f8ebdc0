"""The reference of the settings, the commands, the views and the Python API."""

import dataclasses
import inspect
import json
import re
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from typing import Any, get_args, get_origin

import typer.main
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from docs.tools.markdown import code, field_text, prose, table
from laserscar_pacs import api
from laserscar_pacs.cli.app import COMMANDS, app
from laserscar_pacs.config import Settings
from laserscar_pacs.jobs.analysis.drift import FlagKind

VIEWS = {
    "image_results": api.ImageResult,
    "eye_results": api.EyeResult,
    "study_results": api.StudyResult,
    "grade_results": api.GradeResult,
    "review_results": api.ReviewResult,
    "score_results": api.ScoreResult,
}


def settings() -> Iterator[str]:
    yield from _section(Settings, "", "General", {})


def _section(kind: type[BaseModel], path: str, title: str, seen: dict[type, str]) -> Iterator[str]:
    """Describe a table of settings and the tables in it. `seen` has each table's first place."""
    rows, inner = [], []
    for name, field in kind.model_fields.items():
        nested = next(filter(_is_section, (field.annotation, *get_args(field.annotation))), None)
        if nested and not path:
            brackets = 2 if get_origin(field.annotation) is tuple else 1
            inner.append((nested, name, "[" * brackets + name + "]" * brackets))
            continue
        meaning = field_text(kind, name) + _range(field)
        if nested:
            if nested not in seen:
                seen[nested] = f"{path}.{name}"
                inner.append((nested, seen[nested], f"[{seen[nested]}]"))
            meaning += f" See [`[{seen[nested]}]`](#{seen[nested].replace('.', '')})."
        rows.append((code(name), _default(field), meaning))
    yield f"{'###' if '.' in path else '##'} {code(title) if path else title}"
    if path:
        yield prose(kind.__doc__)
    yield table(["Setting", "Default", "Meaning"], rows)
    for nested, inner_path, inner_title in inner:
        yield from _section(nested, inner_path, inner_title, seen)


def _is_section(kind: Any) -> bool:
    return inspect.isclass(kind) and issubclass(kind, BaseModel)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "Required"
    value = to_jsonable_python(field.default)
    if value is None:
        return "Not set"
    if isinstance(value, dict) and value:
        return code(*value.values())
    return code(json.dumps(value))


def _range(field: FieldInfo) -> str:
    most = [each.le for each in field.metadata if hasattr(each, "le")]
    return f" The maximum is {most[0]:,}." if most and most[0] not in (1, 65535) else ""


def commands() -> Iterator[str]:
    root = typer.main.get_command(app)
    yield from _usage(root)
    for heading, group in COMMANDS.items():
        yield f"## {heading}"
        for name in group:
            yield from _command(root.commands[name], f"laserscar {name}", "###")


def _command(command: Any, words: str, level: str) -> Iterator[str]:
    yield f"{level} {code(words)}"
    yield from _usage(command)
    for name, child in getattr(command, "commands", {}).items():
        yield from _command(child, f"{words} {name}", "####")


def _usage(command: Any) -> Iterator[str]:
    yield prose(command.help)
    if rows := [_parameter(each, command) for each in command.params]:
        yield table(["Argument or option", "Meaning"], rows)


def _parameter(parameter: Any, command: Any) -> tuple[str, str]:
    if parameter.param_type_name == "argument":
        typed = code(parameter.metavar or parameter.name.upper())
    elif parameter.is_flag:
        typed = code(*parameter.opts, *parameter.secondary_opts)
    else:
        typed = code(f"{parameter.opts[0]} {parameter.metavar or 'VALUE'}")
    sentences = [prose(parameter.help)]
    usage, _ = parameter.get_help_record(typer.Context(command))
    if choices := re.search(r"[\w-]+(\|[\w-]+)+", usage):
        sentences.append(f"Choices: {code(*choices[0].split('|'))}.")
    if parameter.required:
        sentences.append("Required.")
    elif (
        isinstance(default := parameter.default, str | int | float | Path)
        and default is not False
        and default != ""
    ):
        shown = parameter.opts[0] if default is True else default
        sentences.append(f"Default: {code(shown)}.")
    return typed.replace("|", "/"), " ".join(sentences)


def views() -> Iterator[str]:
    [shared] = api.ImageResult.__bases__
    yield "## Columns of every view"
    yield _fields(shared, "Column")
    for view, row in VIEWS.items():
        yield f"## {code(view)}"
        yield prose(row.__doc__).replace(f"A row of {code(view)}:", "Each row is")
        yield _fields(row, "Column")


def _fields(kind: type, heading: str) -> str:
    names = [each.name for each in dataclasses.fields(kind) if each.name in kind.__annotations__]
    return table([heading, "Meaning"], [(code(name), field_text(kind, name)) for name in names])


def python_api() -> Iterator[str]:
    yield prose(api.__doc__.split("\n\n")[1])
    first = ["open_results", "Results", "Filters", "Model"]
    view_of = {row: view for view, row in VIEWS.items()}
    for name in dict.fromkeys([*first, *api.__all__]):
        thing = getattr(api, name)
        yield f"## {code(name)}"
        if thing in view_of:
            yield f"A row of the view [{code(view_of[thing])}](views.md#{view_of[thing]})."
        elif thing in (api.open_results, api.Model):
            yield from _callable(name, thing)
        else:
            yield prose(thing.__doc__)
            if issubclass(thing, Enum):
                yield table(["Member", "Value"], [(code(m.name), code(m)) for m in thing])
            elif dataclasses.is_dataclass(thing) and thing is not api.Results:
                yield _fields(thing, "Field")
        if thing is api.Flag:
            kinds = [(code(kind), field_text(FlagKind, kind.name)) for kind in FlagKind]
            yield table(["Kind", "Meaning"], kinds)
        for method, function in vars(thing).items() if thing in (api.Results, api.Model) else ():
            if not method.startswith("_"):
                yield f"### {code(f'{name}.{method}')}"
                yield from _callable(method, function)


def _callable(name: str, function: Any) -> Iterator[str]:
    signature = str(inspect.signature(function)).replace(repr(api.Filters()), "Filters()")
    signature = re.sub(r"\b(?:\w+\.)+|self, ", "", signature)
    if hasattr(function, "__wrapped__"):  # a context manager, which has its generator's type
        signature = signature.replace("Iterator", "ContextManager")
    yield f"```python\n{name}{signature.removesuffix(' -> None')}\n```"
    text, _, arguments = inspect.getdoc(function).partition("\n\nArgs:\n")
    yield prose(text)
    if rows := re.findall(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", arguments, re.MULTILINE):
        yield table(["Argument", "Meaning"], [(code(key), meaning) for key, meaning in rows])

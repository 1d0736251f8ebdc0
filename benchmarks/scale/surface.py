"""Find every command, route and Python call in the code, so that none goes untimed."""

import inspect
import pkgutil
import re
from importlib import import_module

from typer.main import get_command

from laserscar_pacs import api, web
from laserscar_pacs.cli.app import app


def everything():
    return {*_commands(get_command(app)), *_routes(), *_calls()}


def subject_of(name, subjects):
    """Return the command, route or call that a case's name starts with, if there is one."""
    fitting = (each for each in subjects if re.match(rf"{re.escape(each)}($|[ ?,])", name))
    return max(fitting, key=len, default=None)


def _commands(group):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from (f"{name} {each}" for each in _commands(command))
        else:
            yield name


def _routes():
    for each in pkgutil.iter_modules(web.__path__):
        router = getattr(import_module(f"{web.__name__}.{each.name}"), "router", None)
        for route in router.routes if router else ():
            yield from (f"{method} {route.path}" for method in route.methods)


def _calls():
    """Yield what the Python API defines. Its other names are only types of results."""
    for name in api.__all__:
        if (value := getattr(api, name)).__module__ != api.__name__:
            continue
        if inspect.isfunction(value):
            yield name
        else:
            yield from (f"{name}.{each}" for each in vars(value) if not each.startswith("_"))

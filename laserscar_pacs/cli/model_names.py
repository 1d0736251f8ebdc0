"""Find the model that an option or an argument names."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

from laserscar_pacs.cli.context import node_of, settings_of
from laserscar_pacs.errors import InputError

if TYPE_CHECKING:
    from laserscar_pacs.model.bundle import Bundle

NAMED = 'Give its name, the start of its hash, its folder, or "shipped".'


def model_named(context: typer.Context | None, name: str | Path) -> "Bundle":
    """Find a model. The settings and the database are opened only to look for a site's own."""
    from laserscar_pacs.model.find import find_model

    def registered(text: str) -> "Bundle | None":
        from laserscar_pacs.jobs.node import connect
        from laserscar_pacs.jobs.prepare import registered_bundle

        if not context:
            return None
        with connect(settings_of(context)) as node:
            return registered_bundle(node, text)

    return find_model(name, registered)


def model_hash(context: typer.Context, name: str | None) -> str | None:
    """Return the hash of the model that is named, which must be one of the site's."""
    from laserscar_pacs.db import registry

    if not name:
        return None
    with node_of(context) as node, node.database.read() as tx:
        model = registry.look_up(tx, name) or registry.look_up(tx, model_named(context, name).hash)
    if not model:
        raise InputError(f"{name!r} has not been added to this site: see `laserscar models list`")
    return model.hash

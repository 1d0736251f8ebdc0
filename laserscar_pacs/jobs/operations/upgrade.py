"""Bring what an earlier release has stored up to this one: its models and its database."""

from collections.abc import Callable
from pathlib import Path

from laserscar_pacs.db.schema import migrate
from laserscar_pacs.errors import BundleError
from laserscar_pacs.jobs.delivery.misfiled import note_earlier_misfilings
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.indexing import index_stored
from laserscar_pacs.model.convert import earlier_hash, read_converted
from laserscar_pacs.support.progress import step


def upgrade_site(node: Node, say: Callable[[str], None] = lambda _: None) -> None:
    """Migrate the database, convert the models and index the patients. Repeating is harmless.

    The models are converted in a temporary folder first. If that needs PyTorch and there is none,
    nothing has changed, and the earlier release can go on.
    """
    node.store.prepare()
    converted = []
    for folder in sorted(filter(Path.is_dir, (node.store.root / "models").iterdir())):
        try:
            if earlier_hash(folder) == folder.name:
                converted.append(read_converted(folder))
        except BundleError as error:  # it was of no use before either, and `verify` lists it
            say(f"Not converted: {error}. Add that model again with `laserscar models add`.")
    with step("Migrating the database"):
        migrate.upgrade(node.database)
    for bundle in converted:
        node.store.keep_bundle(bundle)
        say(f"Converted the model {bundle.name} ({bundle.hash[:12]}) to this release's format.")
    index_stored(node)
    note_earlier_misfilings(node)

"""The `dataset export` command."""

from pathlib import Path
from typing import Annotated

import typer

from laserscar_pacs.cli import options
from laserscar_pacs.cli.context import actor, node_of

app = typer.Typer(no_args_is_help=True, help="Turn reviews and grades into training data.")


@app.command()
def export(
    context: typer.Context,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    since: options.Day = None,
    until: options.Day = None,
    camera: options.Camera = None,
    test_set: Annotated[
        bool, typer.Option("--test-set", help="Only the locked test set, for `evaluate`.")
    ] = False,
) -> None:
    """Write the reviewed and graded images and a labels file, with patients as pseudonyms."""
    from laserscar_pacs.db.search.filters import Filters
    from laserscar_pacs.jobs.lifecycle.export import EXPORTED, export_dataset

    with node_of(context) as node:
        counts = export_dataset(
            node, out, Filters(since=since, until=until, camera=camera), actor(), test_set=test_set
        )
    print(f"Images listed in {out / 'labels.csv'}: {counts.pop(EXPORTED)}")
    for reason, count in counts.most_common():
        print(f"Left out, since {reason}: {count}")

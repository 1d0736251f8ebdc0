"""The `dataset export` command."""

from pathlib import Path
from typing import Annotated

import typer

from laserscar_pacs.cli import options
from laserscar_pacs.cli.context import actor, node_of
from laserscar_pacs.cli.groups import command_group

app = command_group("Export reviewed and graded images as training data.")


@app.command()
def export(
    context: typer.Context,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder to write to. It must be new or empty.")
    ],
    since: options.Since = None,
    until: options.Until = None,
    camera: options.Camera = None,
    test_set: Annotated[
        bool,
        typer.Option(
            "--test-set",
            help="Export only the patients of the locked test set, for `laserscar evaluate`. "
            "Without this option, these patients are left out.",
        ),
    ] = False,
) -> None:
    """Export the reviewed and graded images, with a labels file.

    The images are PNG files of at most 1,536 pixels a side, and are black outside the retina.
    Patients and studies get pseudonyms, which stay the same in later exports. A retina can identify
    a person, so keep the export as patient data.
    """
    from laserscar_pacs.db.search.filters import Filters
    from laserscar_pacs.jobs.lifecycle.export import EXPORTED, export_dataset

    with node_of(context) as node:
        counts = export_dataset(
            node, out, Filters(since=since, until=until, camera=camera), actor(), test_set=test_set
        )
    print(f"Images listed in {out / 'labels.csv'}: {counts.pop(EXPORTED)}")
    for reason, count in counts.most_common():
        print(f"Left out, since {reason}: {count}")

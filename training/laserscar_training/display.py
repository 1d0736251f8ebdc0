"""Figures go to standard output, and everything else to standard error."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from rich import box
from rich.console import Console
from rich.table import Table

from laserscar_pacs.model.bundle import Bundle
from laserscar_training.dry_run import Preview
from laserscar_training.evaluation.figures import Evaluation
from laserscar_training.evaluation.publish import REPORT_FILE
from laserscar_training.evaluation.tables import Table as TextTable
from laserscar_training.evaluation.tables import evaluation_tables, short_comparison
from laserscar_training.progress import say

INTERVALS = "The figures in brackets are 95 % intervals."
UNWRAPPED = 400  # columns, when the output is a file


def announce(bundle: Bundle) -> None:
    say(f"Wrote the bundle {bundle.name} ({bundle.hash[:12]}) to {bundle.path}.")
    say(f"{bundle.path / REPORT_FILE} shows photographs; leave it out when you share the bundle.")


def show(evaluation: Evaluation, *, as_json: bool, short: bool = False) -> None:
    if as_json:
        print(json.dumps(evaluation.as_json(), indent=1, allow_nan=False))
        return
    tables = [short_comparison(evaluation)] if short else evaluation_tables(evaluation)
    show_tables([evaluation.method, *evaluation.notes, INTERVALS], tables)


def show_preview(preview: Preview, *, as_json: bool) -> None:
    if as_json:
        splits = [asdict(size) for size in preview.sizes()]
        print(json.dumps({"splits": splits, "notes": preview.notes()}, indent=1))
        return
    show_tables(preview.notes(), [preview.table()])


def show_tables(sentences: Sequence[str], tables: Sequence[TextTable]) -> None:
    """Print the sentences, and then the tables."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = UNWRAPPED
    for sentence in sentences:
        console.print(sentence)
    for table in tables:
        shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for number, heading in enumerate([table.title, *table.header[1:]]):
            shown.add_column(heading, justify="right" if number else "left", overflow="fold")
        for row in table.rows:
            shown.add_row(*row)
        console.print()
        console.print(shown)

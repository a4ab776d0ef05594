"""Prints records, comparisons and tables."""

import json
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import typer
from rich import box
from rich.table import Table as RichTable
from rich.text import Text

from brainbench.errors import RecordError
from brainbench.figures.comparison_tables import overview_table, pair_tables
from brainbench.figures.tables import Table, dataset_tables, downstream_tables, result_heading
from brainbench.progress import plain_console, say
from brainbench.results.comparison import compare
from brainbench.results.record import DatasetResult, ModelKind, Result
from brainbench.results.scores import Record
from brainbench.results.storage import to_json

_MOST_MODELS_WITH_PAIRS = 5


def show_tables(tables: Iterable[Table]) -> None:
    console = plain_console()
    for table in tables:
        drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for heading in table.header:
            drawn.add_column(heading, overflow="fold")
        for row in table.styled(Text, partial(Text, style="bold")):
            drawn.add_row(*row)
        console.print(f"\n{table.title}", style="bold")
        console.print(drawn)
        if table.findings:
            console.print("", *table.findings, "", sep="\n")
        for note in table.notes:
            console.print(note, style="dim")


def show_json(record: Record, one_line: bool = False) -> None:
    """In ASCII, which reads the same whatever the terminal's encoding."""
    text = record.model_dump_json() if one_line else to_json(record).rstrip()
    typer.echo("".join(c if c.isascii() else json.dumps(c)[1:-1] for c in text))


def show_dataset(name: str, dataset: DatasetResult, kind: ModelKind | None = None) -> None:
    """One dataset's tables and notes. `kind` is the model's, if it is known."""
    show_tables(dataset_tables(name, dataset, with_regions=False, kind=kind))
    for note in dataset.notes:
        plain_console().print(f"Note on {name}: {note}")


def show_result(result: Result, path: Path | None, as_json: bool, one_line: bool = False) -> None:
    if as_json:
        show_json(result, one_line)
    elif result.datasets or result.downstream:
        plain_console().print(f"\n{result_heading(result)}", style="bold")
        for name, dataset in result.datasets.items():
            show_dataset(name, dataset, result.model.kind)
        show_tables(downstream_tables(result))
    if path:
        say(f"\nSaved {path}")


def show_comparison(results: Sequence[Result]) -> None:
    """The end of a run of several models. Their scores stand, so a failure here is only told."""
    aligned = [r for r in results if any(dataset.alignment for dataset in r.datasets.values())]
    if len(aligned) < 2:
        return
    try:
        comparison = compare(aligned)
    except RecordError as error:
        say(f"\nNo comparison: {error}")
        return
    if len(aligned) <= _MOST_MODELS_WITH_PAIRS:
        show_tables(pair_tables(comparison))
    show_tables([overview_table(comparison)])

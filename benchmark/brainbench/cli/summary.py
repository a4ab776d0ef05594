"""Prints records and tables."""

from collections.abc import Iterable
from pathlib import Path

import typer
from rich import box
from rich.table import Table as RichTable

from brainbench.figures.tables import Table, result_tables
from brainbench.progress import plain_console, say
from brainbench.results.record import Result
from brainbench.results.storage import to_json


def show_tables(tables: Iterable[Table]) -> None:
    console = plain_console()
    for table in tables:
        drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for heading in table.header:
            drawn.add_column(heading, overflow="fold")
        for row in table.rows:
            drawn.add_row(*row)
        console.print(f"\n{table.title}", style="bold")
        console.print(drawn)
        for note in table.notes:
            console.print(note, style="dim")


def show_result(result: Result, path: Path | None, as_json: bool, one_line: bool = False) -> None:
    if as_json:
        typer.echo(result.model_dump_json() if one_line else to_json(result).rstrip())
    else:
        console = plain_console()
        console.print(f"\n{result.model.name}, protocol {result.protocol.name}", style="bold")
        show_tables(result_tables(result, with_regions=False))
        for name, dataset in result.datasets.items():
            for note in dataset.notes:
                console.print(f"Note on {name}: {note}")
    if path:
        say(f"\nSaved {path}")

from itertools import groupby

import typer

from brainbench.cli import options


def compare(
    first: options.RecordFile, second: options.RecordFile, as_json: options.Json = False
) -> None:
    """Paired differences in alignment, first minus second, per dataset and region."""
    from brainbench.cli.summary import show_tables
    from brainbench.figures.tables import Table, p_text, with_interval
    from brainbench.results import comparison
    from brainbench.results.storage import read_result, to_json

    found = comparison.compare(read_result(first), read_result(second))
    if as_json:
        typer.echo(to_json(found).rstrip())
        return
    header = ("Units", "First", "Second", "Difference [95% interval]", "p")
    tables = [
        Table(
            f"{dataset}{' (SIMULATED)' * simulated}: {measure}",
            header,
            [
                (
                    d.region or "All scored",
                    f"{d.first:.3f}",
                    f"{d.second:.3f}",
                    with_interval(d),
                    p_text(d.p_adjusted),
                )
                for d in group
            ],
        )
        for (dataset, simulated, measure), group in groupby(
            found.differences, lambda d: (d.dataset, d.simulated, d.measure)
        )
    ]
    typer.echo(f"First: {found.first}\nSecond: {found.second}")
    show_tables(tables)
    typer.echo("\nRegions' p-values are Holm-corrected.")

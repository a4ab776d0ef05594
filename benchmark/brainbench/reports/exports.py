"""Scores as CSV, and tables as LaTeX."""

from collections.abc import Iterable, Mapping, Sequence

from brainbench.figures.tables import Table
from brainbench.results.bilingual import BilingualStudy
from brainbench.results.escaping import latex_text, to_csv
from brainbench.results.flat import Value, flatten
from brainbench.results.record import Result
from brainbench.results.scores import Estimate


def rows_csv(rows: Sequence[Mapping[str, object]]) -> str:
    return to_csv([rows[0].keys(), *(row.values() for row in rows)]) if rows else ""


def scores_csv(results: Mapping[str, Result]) -> str:
    """`results` by their labels."""
    return rows_csv([value.row(label) for label in results for value in flatten(results[label])])


def study_csv(study: BilingualStudy) -> str:
    rows = []
    for found in study.languages.values():
        measures: dict[str, Estimate | None] = {
            "vanilla": found.vanilla,
            "change.same_participant": found.same_participant,
            "change.other_participants": found.other_participants,
        }
        for change in found.tasks:
            name = f"gain.{'across' if change.across else 'same'}.{change.task}"
            measures[f"{name}.partial" if change.partial else name] = change.gain
        rows += [
            Value(found.dataset, measure, "", estimate, found.simulated).row(found.model.name)
            for measure, estimate in measures.items()
            if estimate
        ]
    return rows_csv(rows)


def tables_latex(tables: Iterable[tuple[str, Table]]) -> str:
    """Each table comes with the name of what it is about."""
    lines = [r"% Needs \usepackage{booktabs}"]
    for title, table in tables:
        cells = table.styled(latex_text, lambda cell: rf"\textbf{{{latex_text(cell)}}}")
        header, *rows = (
            " & ".join(row) + r" \\" for row in (map(latex_text, table.header), *cells)
        )
        lines += [
            r"\begin{table}\centering",
            rf"\caption{{{latex_text(f'{title}, {table.title}')}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}\toprule",
            header + r"\midrule",
            *rows,
            r"\bottomrule\end{tabular}",
            "\\end{table}\n",
        ]
    return "\n".join(lines)

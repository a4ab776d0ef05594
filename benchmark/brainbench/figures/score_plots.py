"""Alignment against its controls, by layer, by region, and under scrambling."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from brainbench.figures.alignment_rows import alignment_rows, ranked_label
from brainbench.figures.drawing import (
    BLUE,
    GREY,
    MEANS,
    MEANS_AND_SUBJECTS,
    ORANGE,
    WIDE,
    Plot,
    draw_estimates,
    new_axes,
)
from brainbench.results.record import Alignment, DatasetResult, ModelKind
from brainbench.results.scores import RegionalScore

R_LABEL = "Plain r"
ALL_UNITS = "All scored units"
_ROLE_COLOURS = {"model": BLUE, "control": GREY, "reference": ORANGE}


def alignment_plots(dataset: DatasetResult, kind: ModelKind) -> Iterator[Plot]:
    if not (alignment := dataset.alignment):
        return
    yield _against_controls(dataset, alignment, kind)
    if len(alignment.layer_curve) > 1:
        yield _layer_curve(alignment)
    yield regional_plot(
        "regions", "Alignment by region.", alignment.ranked, ranked_label(alignment)
    )
    if dataset.scramble:
        caption = "What scrambling the words costs, paired."
        yield regional_plot(
            "scramble", caption, dataset.scramble.effect, f"{R_LABEL}, intact minus scrambled"
        )
    if gains := {name: gain.beyond_low_level for name, gain in alignment.gain_over.items()}:
        figure, axes = new_axes(len(gains))
        draw_estimates(axes, gains, f"Gain in {ranked_label(alignment)}", with_subjects=True)
        yield Plot("gains", f"What is added to each baseline. {MEANS_AND_SUBJECTS}", figure)


def regional_plot(name: str, caption: str, score: RegionalScore, x_label: str) -> Plot:
    rows = {ALL_UNITS: score, **score.regions}
    figure, axes = new_axes(len(rows))
    draw_estimates(axes, rows, x_label, [ORANGE] + [BLUE] * len(score.regions), with_subjects=True)
    return Plot(name, f"{caption} {MEANS_AND_SUBJECTS}", figure)


def _against_controls(dataset: DatasetResult, alignment: Alignment, kind: ModelKind) -> Plot:
    rows = [row for row in alignment_rows(dataset, kind) if row.role != "difference"]
    colours = [_ROLE_COLOURS[row.role] for row in rows]
    figure = Figure((WIDE, 1.2 + 0.26 * len(rows)), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    draw_estimates(left, {row.label: row.ranked for row in rows}, ranked_label(alignment), colours)
    draw_estimates(right, {row.label: row.plain for row in rows}, R_LABEL, colours)
    caption = (
        "The score beside its controls: on the left in the measure that ranks models, on the "
        f"right with nothing removed. An empty row has no value in that measure. {MEANS} "
        "Bars can overlap where the table's paired difference is clear."
    )
    return Plot("score", caption, figure)


def _layer_curve(alignment: Alignment) -> Plot:
    figure, axes = new_axes()
    curve = alignment.layer_curve
    axes.plot(list(curve), list(curve.values()), "o-", color=BLUE, markersize=3)
    chosen = sorted({choice.layer for choice in alignment.choices} & curve.keys())
    axes.plot(chosen, [curve[k] for k in chosen], "o", color=ORANGE, label="Chosen in a fold")
    y_label = ranked_label(alignment) if alignment.beyond_low_level else R_LABEL
    axes.set(xlabel="Layer (0 is the embeddings)", ylabel=y_label)
    axes.locator_params(axis="x", integer=True)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    caption = (
        "Alignment by layer; dots are means over subjects. Each fold chose its layer on its "
        "training rows, not from this curve."
    )
    return Plot("layers", caption, figure)

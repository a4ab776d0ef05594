"""Alignment against its controls, by layer, by region, and under scrambling."""

from collections.abc import Iterator

from brainbench.figures.drawing import BLUE, GREY, ORANGE, Plot, draw_estimates, new_axes
from brainbench.figures.tables import CEILING_LABELS, CONTROL_LABELS
from brainbench.results.record import Alignment, DatasetResult
from brainbench.results.scores import Estimate, RegionalScore

R_LABEL = "Held-out correlation (r)"


def alignment_plots(dataset: DatasetResult) -> Iterator[Plot]:
    if not (alignment := dataset.alignment):
        return
    yield _against_controls(dataset, alignment)
    if len(alignment.layer_curve) > 1:
        yield _layer_curve(alignment)
    yield regional_plot("regions", "Alignment by region; points are subjects.", alignment, R_LABEL)
    if dataset.scramble:
        caption = "What scrambling the words costs, paired; points are subjects."
        yield regional_plot(
            "scramble", caption, dataset.scramble.effect, "r, intact minus scrambled"
        )


def regional_plot(name: str, caption: str, score: RegionalScore, x_label: str) -> Plot:
    rows = {"All scored units": score, **score.regions}
    figure, axes = new_axes(len(rows))
    draw_estimates(axes, rows, x_label, [ORANGE] + [BLUE] * len(score.regions), with_subjects=True)
    return Plot(name, caption, figure)


def _against_controls(dataset: DatasetResult, alignment: Alignment) -> Plot:
    rows: dict[str, Estimate] = {
        "Model": alignment,
        "Model, beyond word rate": alignment.beyond_word_rate,
    }
    rows |= {CONTROL_LABELS[name]: control for name, control in dataset.controls.items()}
    colours = [BLUE, BLUE] + [GREY] * len(dataset.controls) + [ORANGE]
    if dataset.ceiling:
        rows[CEILING_LABELS[dataset.ceiling.method]] = dataset.ceiling
    figure, axes = new_axes()
    draw_estimates(axes, rows, R_LABEL, colours)
    return Plot("score", "The score beside its controls and ceiling, with 95% intervals.", figure)


def _layer_curve(alignment: Alignment) -> Plot:
    figure, axes = new_axes()
    curve = alignment.layer_curve
    axes.plot(list(curve), list(curve.values()), "o-", color=BLUE, markersize=3)
    chosen = sorted({choice.layer for choice in alignment.choices} & curve.keys())
    axes.plot(
        chosen, [curve[layer] for layer in chosen], "o", color=ORANGE, label="chosen in a fold"
    )
    axes.set(xlabel="Layer (0 is the embeddings)", ylabel=R_LABEL)
    axes.locator_params(axis="x", integer=True)
    axes.legend(loc="lower right")
    return Plot(
        "layers", "Alignment by layer. This curve only describes: inner folds chose.", figure
    )

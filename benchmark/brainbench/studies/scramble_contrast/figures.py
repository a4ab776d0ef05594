"""The figures of Merlin & Toneva's preprint, under its numbers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from brainbench.data.dataset import Subject
from brainbench.figures.brain_maps import MapRow, brain_plot, brain_plots, map_rows
from brainbench.figures.drawing import (
    BLUE,
    MEANS,
    MEANS_AND_SUBJECTS,
    ORANGE,
    Plot,
    draw_estimates,
    fitted,
    new_axes,
)
from brainbench.figures.region_map import region_plots
from brainbench.figures.score_plots import ALL_UNITS, regional_plot
from brainbench.figures.tables import CONDITION_LABELS, PERCENT_OF
from brainbench.results.contrast import ChangeName, Contrast
from brainbench.results.maps import Maps
from brainbench.results.scores import RegionalScore, Score

_CONDITION_COLOURS = (BLUE, BLUE, ORANGE, ORANGE)
_NOT_ABOVE_CHANCE = "White units are not above chance at a false discovery rate of 5%."
_RED = "In red, scrambling costs the tuned model more; the preprint has that in blue."


@dataclass(frozen=True)
class _StudyMaps:
    dataset: str
    maps: Maps
    subjects: Mapping[str, Subject]

    def rows(self, measure: str, significant_under: str | None) -> dict[str, MapRow]:
        """By subject. Units that are not significant are zero, since NaN stands for no value."""
        rows = {}
        for row in map_rows(self.maps, self.dataset, measure, self.subjects):
            label, values = row.title.removeprefix("sub-"), row.values
            if significant_under:
                values = (
                    values * self.maps[f"{self.dataset}/significant_{significant_under}/{label}"]
                )
            rows[label] = replace(row, values=values)
        return rows


def contrast_plots(
    name: str, contrast: Contrast, maps: Maps, subjects: Mapping[str, Subject]
) -> Iterator[Plot]:
    found, by_paper = _StudyMaps(name, maps, subjects), contrast.unit_selection == "paper"
    conditions = {title: found.rows(key, key) for key, title in CONDITION_LABELS.items()}
    contrasts = found.rows("contrast", "tuned" if by_paper else None)
    yield from _condition_plots(contrast)
    if contrasts:
        yield from _median_subject(contrast, conditions)
    # The preprint draws these two changes once in its own choice of units, and once in all.
    gain_number, contrast_number = (3, 5) if by_paper else (10, 11)
    numbered = {
        gain_number: [_change_plot(gain_number, "The gain from tuning", contrast, "gain")],
        contrast_number: [_change_plot(contrast_number, "The contrast", contrast, "contrast")],
        7: [_conditions_by_region(contrast)] if contrast.regions else [],
        8: [_change_plot(8, "The base model's gain over scrambled text", contrast, "base_drop")],
        9: [_change_plot(9, "The tuned model's gain over scrambled text", contrast, "tuned_drop")],
    }
    if contrasts:
        caption = f"The contrast in each unit (the preprint's Figure 4). {_RED}"
        if by_paper:
            caption += f" {_NOT_ABOVE_CHANCE}"
        numbered[4] = list(brain_plots("figure4", caption, [*contrasts.values()], "Contrast in r"))
        numbered[6] = list(_every_subject(conditions, list(contrasts)))
        numbered[12] = list(_contrast_in_regions(contrast, contrasts))
    for number in sorted(numbered):
        yield from numbered[number]


def _condition_plots(contrast: Contrast) -> Iterator[Plot]:
    conditions = {CONDITION_LABELS[key]: found for key, found in contrast.conditions.items()}
    figure, axes = new_axes()
    alignments = {label: found.alignment for label, found in conditions.items()}
    draw_estimates(axes, alignments, "Held-out r", _CONDITION_COLOURS, with_subjects=True)
    caption = f"Alignment in the four conditions. {MEANS_AND_SUBJECTS}"
    yield Plot("figure2-alignment", caption, figure)
    figure, axes = new_axes()
    losses = [found.nats_per_token for found in conditions.values()]
    axes.barh(list(conditions), losses, color=_CONDITION_COLOURS)
    axes.set_xlabel("Held-out loss (nats per token)")
    axes.invert_yaxis()
    caption = (
        "Word prediction in the four conditions (the preprint's Figure 2F). Bars are the mean "
        "loss on held-out text; shorter is better."
    )
    yield Plot("figure2-loss", caption, figure)


def _median_subject(
    contrast: Contrast, conditions: Mapping[str, Mapping[str, MapRow]]
) -> Iterator[Plot]:
    base = contrast.conditions["base"].alignment.subjects
    median = sorted(base, key=base.__getitem__)[len(base) // 2]
    rows = [replace(own[median], title=title) for title, own in conditions.items()]
    caption = (
        f"The four conditions in the median subject, {median} (the preprint's Figure 2A, B, D "
        f"and E). {_NOT_ABOVE_CHANCE}"
    )
    yield brain_plot("figure2-maps", caption, rows, "r")
    if subject := rows[0].subject:
        caption = f"The regions of sub-{median} (the preprint's Figure 2C)."
        yield from region_plots("figure2-regions", caption, subject, contrast.regions)


def _every_subject(
    conditions: Mapping[str, Mapping[str, MapRow]], labels: list[str]
) -> Iterator[Plot]:
    rows = [
        replace(own[label], title=f"sub-{label}: {title}")
        for label in labels
        for title, own in conditions.items()
    ]
    caption = f"The four conditions in every subject (the preprint's Figure 6). {_NOT_ABOVE_CHANCE}"
    return brain_plots("figure6", caption, rows, "r")


def _contrast_in_regions(contrast: Contrast, rows: Mapping[str, MapRow]) -> Iterator[Plot]:
    """Nothing, where the regions cover every unit and this would repeat Figure 4."""
    masked, hides_some = [], False
    for row in rows.values():
        regions = row.subject.regions if row.subject else {}
        if masks := [mask for name, mask in regions.items() if name in contrast.regions]:
            inside = np.logical_or.reduce(masks)
            hides_some |= not inside.all()
            masked.append(replace(row, values=np.where(inside, row.values, np.nan)))
    if hides_some:
        caption = f"The contrast within the regions (the preprint's Figure 12). {_RED}"
        yield from brain_plots("figure12", caption, masked, "Contrast in r")


def _conditions_by_region(contrast: Contrast) -> Plot:
    by_paper = any(found.where_significant for found in contrast.conditions.values())
    figure, axes = new_axes(2 * len(contrast.regions) + 4)
    for index, (key, found) in enumerate(contrast.conditions.items()):
        scores = found.where_significant if by_paper else found.alignment
        colour, offset = _CONDITION_COLOURS[index], 0.18 * (index - 1.5)
        fill = "white" if "scrambled" in key else colour
        dot = partial(axes.plot, marker="o", ls="", markersize=4, color=colour, mfc=fill)
        dot([], [], label=CONDITION_LABELS[key])
        for row, region in enumerate(contrast.regions):
            if scores and (score := scores.regions.get(region)):
                if score.interval:
                    axes.plot(score.interval, [row + offset] * 2, color=colour, linewidth=1.2)
                dot(score.score, row + offset)
    axes.set_yticks(range(len(contrast.regions)), list(map(fitted, contrast.regions)))
    axes.set(xlabel="Held-out r", ylim=(len(contrast.regions) - 0.5, -0.5))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    units = "the units that each condition predicts above chance" if by_paper else "the same units"
    caption = f"The four conditions by region, in {units} (the preprint's Figure 7). {MEANS}"
    return Plot("figure7", caption, figure)


def _change_plot(number: int, what: str, contrast: Contrast, name: ChangeName) -> Plot:
    change: RegionalScore = contrast if name == "contrast" else getattr(contrast, name)
    stem, caption = f"figure{number}", f"{what} (the preprint's Figure {number})."
    overall, percent = contrast.overall_percent.get(name), contrast.percent.get(name, {})
    if not overall and not percent:
        return regional_plot(stem, f"{caption} It is in r, not in percent.", change, "Change in r")
    rows: dict[str, Score | None] = {ALL_UNITS: overall} if overall else {}
    rows |= {region: percent.get(region) for region in change.regions}
    if len(percent) < len(change.regions):
        caption += " An empty row has an r too near zero to take a percentage of."
    figure, axes = new_axes(len(rows))
    colours = [ORANGE if row == ALL_UNITS else BLUE for row in rows]
    unit = f"Percent of {PERCENT_OF[name]}"
    draw_estimates(axes, rows, unit, colours, with_subjects=True)
    return Plot(stem, f"{caption} {MEANS_AND_SUBJECTS}", figure)

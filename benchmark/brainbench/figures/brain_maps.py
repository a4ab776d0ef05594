"""Values per unit, drawn on a flatmap, on fsaverage, on slices, or failing those as a strip."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure, SubFigure
from numpy.typing import NDArray

from brainbench.data.dataset import Subject
from brainbench.data.flatmap import Flatmap
from brainbench.data.geometry import as_fsaverage, as_volume, mapped
from brainbench.figures.drawing import WIDE, Plot, fitted
from brainbench.figures.panels import COLOURS, NO_VALUE, draw_flatmap, draw_own_slices, draw_surface
from brainbench.results.maps import RANKED_MAP, Maps, subject_maps

MOST_ROWS = 9
_ROWS_PER_PART = 8
_MOST_NAMED_UNITS = 32


@dataclass(frozen=True)
class MapRow:
    """`subject` gives the geometry, where the dataset is at hand. Arrays are (n_units,)."""

    title: str
    values: NDArray[np.float32]
    subject: Subject | None
    scored: NDArray[np.bool_] | None = None

    @property
    def unscored(self) -> NDArray[np.bool_]:
        """The units that have a value, but do not count toward the score."""
        counts = True if self.scored is None else self.scored
        return np.isfinite(self.values) & np.logical_not(counts)


def map_rows(
    maps: Maps, dataset: str, measure: str, subjects: Mapping[str, Subject]
) -> list[MapRow]:
    """A row per subject. Only scored units have a ranked value; version 1 asks the dataset."""
    scored = {label: subject.scored for label, subject in subjects.items()}
    scored |= {s: np.isfinite(r) for s, r in subject_maps(maps, dataset, RANKED_MAP).items()}
    return [
        MapRow(f"sub-{label}", values, subjects.get(label), scored.get(label))
        for label, values in subject_maps(maps, dataset, measure).items()
    ]


def brain_plots(name: str, caption: str, rows: Sequence[MapRow], unit: str) -> Iterator[Plot]:
    """Every row, in as many figures as that takes, on one colour scale."""
    if len(rows) <= MOST_ROWS or not all(has_place(row.subject) for row in rows):
        yield brain_plot(name, caption, rows, unit)
        return
    norm, starts = colour_scale(row.values for row in rows), range(0, len(rows), _ROWS_PER_PART)
    for number, start in enumerate(starts, 1):
        part = f"{caption} Part {number} of {len(starts)}."
        yield brain_plot(f"{name}-{number}", part, rows[start : start + _ROWS_PER_PART], unit, norm)


def brain_plot(
    name: str, caption: str, rows: Sequence[MapRow], unit: str, norm: Normalize | None = None
) -> Plot:
    """One row per map, all on one colour scale."""
    norm, shown = norm or colour_scale(row.values for row in rows), rows[:MOST_ROWS]
    sentences, is_placed = [caption], all(has_place(row.subject) for row in shown)
    if is_placed:
        are_flat = all(row.subject and row.subject.flatmap_file for row in shown)
        figure, panels = brain_figure([row.title for row in shown], norm, unit, are_flat)
        outlined = [draw_map(panel, row, norm) for panel, row in zip(panels, shown, strict=True)]
        unscored = "Units that do not count toward the score are drawn too."
        if any(outlined):
            unscored = "Only the outlined units count toward the score."
        if len(rows) > MOST_ROWS:
            sentences.append(f"The first {MOST_ROWS} of {len(rows)} are shown.")
    else:
        figure = _strips(rows, norm, unit)
        sentences.append("No geometry is at hand, so units stand in their order.")
        unscored = "Hatched units do not count toward the score."
    if any(row.unscored.any() for row in rows):
        sentences.append(unscored)
    if is_placed or not all(np.isfinite(row.values).all() for row in rows):
        sentences.append("Grey has no value.")
    return Plot(name, " ".join(sentences), figure)


def has_place(subject: Subject | None) -> bool:
    if subject is None:
        return False
    zeros = np.zeros(subject.n_units)
    return bool(subject.flatmap_file) or any(
        place(subject, zeros) is not None for place in (as_fsaverage, as_volume)
    )


def draw_map(panel: SubFigure, row: MapRow, norm: Normalize, colours: Any = COLOURS) -> bool:
    """Other `colours` stand for kinds, which do not blend. Returns whether it drew an outline."""
    subject, blend = row.subject, colours is COLOURS
    assert subject
    if subject.flatmap_file:
        flatmap = Flatmap.load(subject.flatmap_file)
        draw_flatmap(panel, flatmap, mapped(flatmap.weights, row.values, blend), norm, colours)
        return False
    if (surface := as_fsaverage(subject, row.values, blend)) is not None:
        draw_surface(panel, surface, norm, colours)
        return False
    counts = np.isfinite(row.values) & ~row.unscored
    scored = as_volume(subject, counts) if row.unscored.any() else None
    draw_own_slices(panel, as_volume(subject, row.values), norm, scored, colours)
    return scored is not None


def colour_scale(maps: Iterable[NDArray[Any]]) -> Normalize:
    known = np.abs(np.concat([values[np.isfinite(values)] for values in maps]))
    limit = float(np.percentile(known[known > 0], 99.5)) if known.any() else 1.0
    return Normalize(-limit, limit)


def brain_figure(
    titles: Sequence[str], norm: Normalize, unit: str, in_pairs: bool = False
) -> tuple[Figure, list[SubFigure]]:
    """A titled, empty panel for each map, above a colour bar. Flatmaps fit `in_pairs`."""
    n_columns = min(len(titles), 2) if in_pairs else 1
    n_rows = -(-len(titles) // n_columns)
    heights = [(2.2 if in_pairs else 1.6) * n_rows, 0.55]
    figure = Figure((WIDE, sum(heights) + 0.25), layout="constrained")
    body, foot = figure.subfigures(2, height_ratios=heights, squeeze=False).flat
    panels = list(body.subfigures(n_rows, n_columns, squeeze=False).flat)[: len(titles)]
    for panel, title in zip(panels, titles, strict=True):
        panel.suptitle(title, x=0.01, ha="left", fontsize=9)
    bar = foot.add_subplot(1, 3, 2)
    foot.colorbar(ScalarMappable(norm, COLOURS), bar, orientation="horizontal", label=unit)
    bar.locator_params(axis="x", nbins=4)
    return figure, panels


def _strips(rows: Sequence[MapRow], norm: Normalize, unit: str) -> Figure:
    width = max(len(row.values) for row in rows)
    table = np.full((len(rows), width), np.nan)
    figure = Figure((4.6, max(2.2, 0.14 * len(rows) + 0.8)), layout="constrained")
    axes = figure.subplots()
    for index, row in enumerate(rows):
        table[index, : len(row.values)] = row.values
        edges = np.flatnonzero(np.diff(np.r_[False, row.unscored, False])).reshape(-1, 2)
        stretches = [(start - 0.5, stop - start) for start, stop in edges]
        axes.broken_barh(
            stretches, (index - 0.5, 1), facecolor="none", edgecolor="black", hatch="///", lw=0
        )
    image = axes.imshow(table, cmap=COLOURS, norm=norm, aspect="auto", interpolation="nearest")
    figure.colorbar(image, label=unit)
    axes.set_yticks(range(len(rows)), [fitted(row.title) for row in rows], fontsize=7)
    axes.set(xlabel="Unit", facecolor=NO_VALUE)
    axes.locator_params(axis="x", integer=True)
    regions = rows[0].subject.regions if rows[0].subject else {}
    is_region_each = all(mask.sum() == 1 for mask in regions.values())
    if is_region_each and len(regions) == width <= _MOST_NAMED_UNITS:
        places = [int(mask.argmax()) for mask in regions.values()]
        axes.set_xticks(places, list(map(fitted, regions)), fontsize=7, rotation=45, ha="right")
    return figure

"""Where a subject's regions lie."""

from collections.abc import Collection, Iterator

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from brainbench.data.dataset import Subject
from brainbench.figures.brain_maps import MapRow, draw_map, has_place
from brainbench.figures.drawing import WIDE, Plot, fitted

# tab20, the strong colours first, and without its greys.
_COLOURS = [colormaps["tab20"](i) for i in (*range(0, 20, 2), *range(1, 20, 2)) if i // 2 != 7]
_NAMES_PER_LINE = 4


def region_plots(
    name: str, caption: str, subject: Subject, names: Collection[str]
) -> Iterator[Plot]:
    """One plot, or none without regions or geometry. A smaller region covers a larger one."""
    masks = {region: mask for region, mask in subject.regions.items() if region in names}
    if not masks or not has_place(subject):
        return
    by_size = sorted(masks, key=lambda region: -masks[region].sum())[: len(_COLOURS)]
    shown = [region for region in masks if region in by_size]
    numbers = np.full(subject.n_units, np.nan, np.float32)
    for region in by_size:
        numbers[masks[region]] = shown.index(region)
    height = (3.0 if subject.flatmap_file else 1.8) + 0.2 * -(-len(shown) // _NAMES_PER_LINE)
    figure = Figure((WIDE, height + 0.3), layout="constrained")
    (panel,) = figure.subfigures(1, squeeze=False).flat
    colours, norm = ListedColormap(_COLOURS), Normalize(-0.5, len(_COLOURS) - 0.5)
    draw_map(panel, MapRow("", numbers, subject), norm, colours)
    keys = [Patch(color=colour) for colour in _COLOURS[: len(shown)]]
    figure.legend(keys, map(fitted, shown), loc="outside lower center", ncols=_NAMES_PER_LINE)
    if len(shown) < len(masks):
        caption += f" The {len(shown)} largest of {len(masks)} are shown."
    yield Plot(name, f"{caption} Grey lies in none of them.", figure)

"""One row of a brain figure: a flatmap, four views of the cortex, or seven axial slices."""

from collections.abc import Sequence
from typing import Any

import nibabel as nib
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import SubFigure
from nibabel.affines import voxel_sizes
from numpy.typing import NDArray

from brainbench.data.flatmap import Flatmap
from brainbench.data.geometry import mni_template, resampled

COLOURS = "RdBu_r"
NO_VALUE = "#b9bfc6"
_N_SLICES = 7


def draw_flatmap(
    row: SubFigure, flatmap: Flatmap, pixels: NDArray[Any], norm: Normalize, colours: Any = COLOURS
) -> None:
    (axes,) = _slice_axes(row, 1)
    axes.imshow(flatmap.image(0), cmap=ListedColormap([NO_VALUE]), interpolation="nearest")
    axes.imshow(flatmap.image(pixels), cmap=colours, norm=norm, interpolation="nearest")


def draw_surface(
    row: SubFigure, hemispheres: NDArray[np.float32], norm: Normalize, colours: Any = COLOURS
) -> None:
    """`hemispheres` is (2, n_vertices). Where it is NaN, the cortex shows in grey."""
    from nilearn.datasets import load_fsaverage, load_fsaverage_data
    from nilearn.plotting import plot_surf

    mesh = load_fsaverage("fsaverage5")["inflated"]
    depth = load_fsaverage_data("fsaverage5", data_type="sulcal").data
    grid = row.subplots(1, 4, subplot_kw={"projection": "3d"}).reshape(2, 2)
    for side, values, pair in zip(("left", "right"), hemispheres, grid, strict=True):
        faces = mesh.parts[side].faces
        # nilearn would leave a triangle grey unless all its corners have a value, which hides
        # small patches.
        corners = np.ma.masked_invalid(values[faces])
        # The mean of two regions' numbers would be a third region.
        per_face = corners.mean(1) if colours is COLOURS else corners.max(1)
        shades = colormaps["gray"](np.where(depth.parts[side][faces].mean(1) > 0, 0.5, 0.7))
        painted = colormaps.get_cmap(colours)(norm(per_face))
        painted = np.where(np.ma.getmaskarray(per_face)[:, None], shades, painted)
        for view, axes in zip(("lateral", "medial"), pair, strict=True):
            plot_surf(mesh.parts[side], hemi=side, view=view, colorbar=False, axes=axes)
            axes.collections[0].set(facecolor=painted, edgecolor=painted, rasterized=True)
            axes.set_box_aspect(None, zoom=1.5)
            axes.set_title(f"{side.title()}, {view}", fontsize=7, y=0, pad=-2)


def draw_own_slices(
    row: SubFigure, image: Any, norm: Normalize, scored: Any | None, colours: Any = COLOURS
) -> None:
    """On the image's own grid. `scored` is an image like it, whose ones get an outline."""
    image = nib.as_closest_canonical(image)
    volume = np.asarray(image.dataobj)
    levels = slice_levels(np.nonzero(np.isfinite(volume))[2])
    width, depth, _ = voxel_sizes(image.affine)
    outlined = None if scored is None else np.asarray(nib.as_closest_canonical(scored).dataobj)
    for level, axes in zip(levels, _slice_axes(row, len(levels)), strict=True):
        _show(axes, volume[:, :, level], cmap=colours, norm=norm, aspect=depth / width)
        axes.set_facecolor(NO_VALUE)
        if outlined is not None and (inside := outlined[:, :, level] == 1).any():
            _outline(axes, inside.T)


def draw_mni_slices(row: SubFigure, image: Any, norm: Normalize, levels: Sequence[int]) -> None:
    """Over the template, which shows where the image is NaN. `levels` are in millimetres."""
    template = mni_template()
    for level, axes in zip(levels, _slice_axes(row, len(levels)), strict=True):
        affine = template.affine.copy()
        affine[2, 3] = level
        anatomy, values = (
            resampled(source, ((*template.shape[:2], 1), affine))[:, :, 0]
            for source in (template, image)
        )
        _show(axes, np.where(anatomy > 0, anatomy, np.nan), cmap="gray", vmin=0, vmax=1.15)
        _show(axes, values, cmap=COLOURS, norm=norm)
        axes.set_xlabel(f"z = {level:z.0f} mm", fontsize=7, labelpad=1)


def slice_levels(heights: NDArray[Any]) -> list[int]:
    """Slices that divide the voxels at these heights into equal shares."""
    if not len(heights):
        return [0]
    middles = (np.arange(_N_SLICES) + 0.5) / _N_SLICES
    return sorted({round(z) for z in np.quantile(heights, middles, method="nearest").tolist()})


def _slice_axes(row: SubFigure, count: int) -> list[Axes]:
    every: list[Axes] = list(row.subplots(1, count, squeeze=False)[0])
    for axes in every:
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set_visible(False)
        for x, side, alignment in ((0.03, "L", "left"), (0.97, "R", "right")):
            axes.text(x, 0.98, side, transform=axes.transAxes, ha=alignment, va="top", fontsize=7)
    return every


def _show(axes: Axes, values: NDArray[Any], **look: Any) -> None:
    axes.imshow(values.T, origin="lower", interpolation="nearest", **look)


def _outline(axes: Axes, inside: NDArray[np.bool_]) -> None:
    """The margin lets the line close at the image's edge."""
    limits = {"xlim": axes.get_xlim(), "ylim": axes.get_ylim()}
    rows, columns = (np.arange(-1, size + 1) for size in inside.shape)
    axes.contour(columns, rows, np.pad(inside, 1), [0.5], colors="black", linewidths=0.5)
    axes.set(**limits)

"""Puts one value per unit back into the brain, where a dataset says where its units lie."""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from nibabel.processing import resample_from_to
from numpy.typing import NDArray
from scipy import ndimage, sparse

from brainbench.data.dataset import Subject
from brainbench.data.formats.images import is_volume, load_image

# A volume's shape and affine.
VoxelGrid = tuple[tuple[int, ...], NDArray[np.float64]]
# Vertices per hemisphere in fsaverage5, 6 and 7. Each begins with those of the one before.
FSAVERAGE_SIZES = (10242, 40962, 163842)
_NIFTI_MNI_CODE = 4
_BRAIN_MARGIN_MM = 5
_SHARE_INSIDE_BRAIN = 0.9


def as_volume(subject: Subject, values: NDArray[Any]) -> Any | None:
    """`values` (n_units,) as an image that is NaN elsewhere; None without a place in a volume."""
    if subject.parcels_file:
        source = load_image(subject.parcels_file)
        volume = np.r_[np.nan, values][np.asarray(source.dataobj, dtype=int)]
    else:
        source = load_image(subject.grid_file) if subject.grid_file else None
        if source is None or not is_volume(source) or source.shape[1:3] == (1, 1):
            return None
        volume = np.full(np.prod(source.shape[:3]), np.nan)
        volume[subject.grid_indices] = values
        volume = volume.reshape(source.shape[:3], order="F")
    image = nib.Nifti1Image(volume.astype(np.float32), source.affine)
    image.header.set_xyzt_units("mm")
    return image


def as_fsaverage(
    subject: Subject, values: NDArray[Any], blend: bool = True
) -> NDArray[np.float32] | None:
    """`values` (n_units,) as (2, n_vertices), left first; NaN where no valued unit reaches."""
    if subject.mapper_file:
        values = mapped(sparse.load_npz(subject.mapper_file), values, blend)
    elif not (_has_entity(subject, "space-fsaverage") and _has_entity(subject, "hemi-L")):
        return None
    return values.reshape(2, -1).astype(np.float32) if len(values) / 2 in FSAVERAGE_SIZES else None


def mapped(weights: Any, values: NDArray[Any], blend: bool = True) -> NDArray[Any]:
    """Per row of the sparse `weights`, the mean of the known values, or else the heaviest one."""
    known = np.isfinite(values)
    reach = weights @ known.astype(float)
    if not blend:
        heaviest = sparse.csr_array(weights.multiply(known)).argmax(axis=1)
        return np.where(reach > 0, values[heaviest], np.nan)
    return np.asarray(weights @ np.where(known, values, 0) / np.where(reach > 0, reach, np.nan))


def resampled(image: Any, grid: VoxelGrid) -> NDArray[np.float32]:
    """The nearest voxel's value, or NaN outside the image."""
    moved = resample_from_to(image, grid, order=0, mode="grid-constant", cval=np.nan)
    return np.asarray(moved.dataobj, dtype=np.float32)


@cache
def mni_template() -> Any:
    """The brain that comes with nilearn, at 1 mm, with x to the right."""
    from nilearn.datasets import load_mni152_template

    return load_mni152_template(resolution=1)


def shared_mni_grid(subjects: Sequence[Subject]) -> VoxelGrid | None:
    """A grid that holds all subjects' units, if they lie in MNI space.

    They do if their files say so. An import forgets that, so it is also enough that they share one
    lattice of voxels, as scans in native space do not, and that it lies on the template's brain.
    """
    grids = []
    for subject in subjects:
        image = as_volume(subject, np.ones(subject.n_units))
        if image is None:
            return None
        grids.append((image.shape, image.affine))
    reference = grids[0][1]
    transforms = [np.linalg.solve(reference, affine) for _, affine in grids]
    if not all(map(_is_declared_mni, subjects)):
        is_shared = len(subjects) > 1 and all(map(_is_whole_shift, transforms))
        if not (is_shared and _lies_on_brain(subjects[0])):
            return None
    corners = np.concat(
        [
            apply_affine(transform, list(product(*((0, size - 1) for size in shape))))
            for transform, (shape, _) in zip(transforms, grids, strict=True)
        ]
    ).round()
    affine = reference.copy()
    affine[:3, 3] = apply_affine(reference, corners.min(0))
    return tuple((np.ptp(corners, axis=0) + 1).astype(int).tolist()), affine


def _is_declared_mni(subject: Subject) -> bool:
    path = subject.parcels_file or subject.grid_file
    assert path
    header = load_image(path).header
    return _has_entity(subject, "space-MNI") or header["sform_code"] == _NIFTI_MNI_CODE


def _is_whole_shift(transform: NDArray[np.float64]) -> bool:
    shift = np.eye(4)
    shift[:3, 3] = transform[:3, 3].round()
    return np.allclose(transform, shift, atol=0.001)


def _lies_on_brain(subject: Subject) -> bool:
    image, template = as_volume(subject, np.ones(subject.n_units)), mni_template()
    assert image is not None
    brain = ndimage.maximum_filter(np.asarray(template.dataobj) > 0, 2 * _BRAIN_MARGIN_MM + 1)
    voxels = np.argwhere(np.isfinite(image.dataobj))
    places = apply_affine(np.linalg.solve(template.affine, image.affine), voxels)
    return bool(ndimage.map_coordinates(brain, places.T, order=0).mean() >= _SHARE_INSIDE_BRAIN)


def _has_entity(subject: Subject, start: str) -> bool:
    return subject.grid_file is not None and f"_{start}" in subject.grid_file.name

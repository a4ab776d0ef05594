"""What the two Moth releases share: stories, HDF5 layout, mappers and regions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from brainbench.data.dataset import Role, Run
from brainbench.data.formats.text import require_content
from brainbench.data.words import WordTable, on_scan
from brainbench.datasets.hdf import StoredRun, open_hdf
from brainbench.errors import DataError

if TYPE_CHECKING:
    from brainbench.data.bids.writer import Mask, SubjectData
    from brainbench.data.flatmap import Flatmap

TR = 2.0045
TRIM = 10
VOLUMES_BEFORE_STORY = 5
# Deniz et al.'s auditory and speech areas, and the language areas among Desikan's labels.
_LANGUAGE_REGIONS = (
    "AC", "Broca", "sPMv", "superiortemporal", "middletemporal", "bankssts", "inferiorparietal",
    "supramarginal", "parsopercularis", "parstriangularis", "parsorbitalis",
)  # fmt: skip


@dataclass(frozen=True)
class Story:
    number: int
    name: str
    n_volumes: int
    role: Role

    @property
    def key(self) -> str:
        return f"story_{self.number:02}"

    def run(self, words: WordTable, n_volumes: int, language: str) -> Run:
        """`words` are on the scan's clock."""
        stimulus = on_scan(words, TR, n_volumes, language, self.name)
        return Run(self.name, stimulus, range(TRIM, n_volumes - TRIM), self.role)


STORIES = (
    Story(1, "alternateithicatom", 363, "tune"),
    Story(2, "avatar", 387, "tune"),
    Story(3, "howtodraw", 374, "tune"),
    Story(4, "legacy", 420, "tune"),
    Story(5, "life", 450, "tune"),
    Story(6, "myfirstdaywiththeyankees", 378, "fit"),
    Story(7, "naked", 442, "tune"),
    Story(8, "odetostepfather", 424, "fit"),
    Story(9, "souls", 375, "fit"),
    Story(10, "undertheinfluence", 324, "tune"),
    Story(11, "wheretheressmoke", 311, "test"),
)


def subject_data(
    stored: Sequence[StoredRun],
    n_voxels: int,
    mapper_file: Path | None,
    regions_file: Path | None,
    on_regions: bool,
) -> SubjectData:
    """With `on_regions`, only the language regions are scored, if the files name any."""
    from brainbench.data.bids.writer import Grid, SubjectData

    mapper, regions = _read_mapper(mapper_file) if mapper_file else (None, {})
    flatmap = _read_flatmap(mapper_file) if mapper_file else None
    regions |= _read_indexed_regions(regions_file) if regions_file else {}
    matrices = (mapper, flatmap.weights if flatmap else None)
    sizes = {len(mask) for mask in regions.values()}
    sizes |= {matrix.shape[1] for matrix in matrices if matrix is not None}
    if sizes - {n_voxels}:
        raise DataError(
            f"{mapper_file or regions_file} is for {max(sizes - {n_voxels})} voxels, and the "
            f"responses have {n_voxels}. Check that they are of the same subject."
        )
    language = [mask for name, mask in regions.items() if name.startswith(_LANGUAGE_REGIONS)]
    return SubjectData(
        runs=((entry.run, entry.read()) for entry in stored),
        grid=Grid.flat(n_voxels),
        regions=regions,
        scored=np.logical_or.reduce(language) if language and on_regions else None,
        mapper=mapper,
        flatmap=flatmap,
    )


def _read_mapper(path: Path) -> tuple[Any, dict[str, Mask]]:
    from scipy import sparse

    with open_hdf(path) as file:
        regions = {
            key.removeprefix("roi_mask_"): np.ravel(file[key]) > 0
            for key in file
            if key.startswith("roi_mask_")
        }
        for names in (["voxel_to_fsaverage"], ["vox_to_fsavg_left", "vox_to_fsavg_right"]):
            if f"{names[0]}_data" in file:
                return sparse.vstack([_read_sparse(file, name) for name in names]), regions
    return None, regions


def _read_flatmap(path: Path) -> Flatmap | None:
    from brainbench.data.flatmap import Flatmap

    with open_hdf(path) as file:
        for matrix, mask in (("voxel_to_flatmap", "flatmap_mask"), ("pixmap", "pixmask")):
            if f"{matrix}_data" in file and mask in file:
                weights, cortex = _read_sparse(file, matrix), file[mask][()] > 0
                if cortex.ndim != 2 or cortex.sum() != weights.shape[0]:
                    raise DataError(
                        f"in {path}, {mask} is not an image of the {weights.shape[0]} pixels "
                        f"that {matrix} has. Check that it is the published file."
                    )
                return Flatmap(weights, cortex)
    return None


def _read_sparse(file: Any, name: str) -> Any:
    from scipy import sparse

    data, indices, indptr, shape = (
        file[f"{name}_{p}"][()] for p in ("data", "indices", "indptr", "shape")
    )
    return sparse.csr_array((data, indices, indptr), shape=tuple(shape))


def _read_indexed_regions(path: Path) -> Mapping[str, Mask]:
    try:
        with np.load(require_content(path), allow_pickle=False) as archive:
            voxels = np.arange(archive["num_voxels"].item())
            return {
                name: np.isin(voxels, archive[name]) for name in archive if name != "num_voxels"
            }
    except (ValueError, KeyError, OSError) as error:
        raise DataError(f"{path} does not hold regions as plain index arrays: {error}") from error

"""A subject's own flattened cortex, and where each unit falls on it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


@dataclass(frozen=True)
class Flatmap:
    """`weights` is (n_pixels, n_units), for the true pixels of `cortex` (width, height)."""

    weights: Any
    cortex: NDArray[np.bool_]

    @classmethod
    def load(cls, path: Path) -> "Flatmap":
        with np.load(path, allow_pickle=False) as stored:
            parts = (stored["data"], stored["indices"], stored["indptr"])
            return cls(sparse.csr_array(parts, shape=tuple(stored["shape"])), stored["cortex"])

    def save(self, path: Path) -> None:
        weights = sparse.csr_array(self.weights, dtype=np.float32)
        parts = {name: getattr(weights, name) for name in ("data", "indices", "indptr", "shape")}
        np.savez_compressed(path, cortex=self.cortex, **parts)

    def image(self, pixels: NDArray[Any] | float) -> NDArray[np.float32]:
        """(n_pixels,) as (height, width), top row first, and NaN around the cortex."""
        image = np.full(self.cortex.shape, np.nan, np.float32)
        image[self.cortex] = pixels
        return image.T[::-1]

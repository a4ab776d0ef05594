"""What brainbench records in a BIDS tree beyond the standard's own fields."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from brainbench.data.dataset import Role
from brainbench.errors import DataError, invalid_fields

MANIFEST_PATH = Path("code/brainbench.json")
SIDECAR_KEY = "Brainbench"
# The filter for a tree read in place, and for an import that names none.
HIGH_PASS_SECONDS = 128.0
# A unit can lie in several regions; its label in the segmentation then joins their names.
REGION_JOINER = "|"
_VOXELS_CHOSEN_IN_FORMAT_1 = 5000


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class RunNotes(_Strict):
    """In a run's sidecar. The file holds the volumes from `first_row` on, of `n_volumes`.

    `censored` counts from the scan's first volume. Sentence data has each sentence's passage.
    """

    name: str
    n_volumes: int
    first_row: int
    role: Role | None = None
    censored: tuple[int, ...] = ()
    passages: tuple[str, ...] | None = None


class SubjectReceipt(_Strict):
    """`sources` is a digest of what the subject was imported from; `files` what was written."""

    sources: str
    files: dict[str, str]


class Manifest(_Strict):
    """Format 2 stores BOLD as it came, and `high_pass_seconds` is the filter for scoring to apply.

    Format 1 stores it filtered. `install` fills in `files` and `subjects`.
    """

    format_version: Literal[1, 2] = 2
    name: str
    importer: str
    importer_version: int
    simulated: bool = False
    bilingual: bool = False
    high_pass_seconds: float = 0.0
    reliable_units: int | None = None
    subset: bool = False
    notes: list[str] = []
    files: dict[str, str] = {}
    subjects: dict[str, SubjectReceipt] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and fields.get("format_version") == 1:
            fields = dict(fields)
            if fields.pop("units_chosen_on_bold", False):
                fields["reliable_units"] = _VOXELS_CHOSEN_IN_FORMAT_1
        return fields

    @property
    def written_by(self) -> tuple[int, str, int]:
        """Subjects can share a tree only where this is equal."""
        return self.format_version, self.importer, self.importer_version

    @property
    def mask_saw_scored_stories(self) -> bool:
        """Format 1 chose its reliable units at import, on stories that are also scored."""
        return self.format_version == 1 and self.reliable_units is not None


def read_manifest(root: Path) -> Manifest | None:
    """None for a tree that brainbench did not write."""
    path = root / MANIFEST_PATH
    if not path.is_file():
        return None
    try:
        return Manifest.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise DataError(
            f"{path} is damaged, or from a newer brainbench: {invalid_fields(error)}\n"
            "Upgrade brainbench, or import the dataset again."
        ) from error


def geometry_paths(root: Path, label: str) -> tuple[Path, ...]:
    """A subject's parcels, fsaverage mapper and flatmap. BIDS has no place but sourcedata."""
    folder = root / "sourcedata" / "geometry"
    endings = ("parcels.nii.gz", "fsaverage.npz", "flatmap.npz")
    return tuple(folder / f"sub-{label}_{ending}" for ending in endings)

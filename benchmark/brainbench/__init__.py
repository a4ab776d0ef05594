"""Score any Hugging Face language model on fMRI alignment, perplexity, GLUE and CLUE."""

from importlib import import_module
from typing import TYPE_CHECKING

from brainbench.native import tune_libraries

__version__ = "0.1.0"

tune_libraries()

if TYPE_CHECKING:
    from brainbench.datasets.published import get_dataset as get_dataset
    from brainbench.encoding.estimator import RidgeCV as RidgeCV
    from brainbench.errors import BrainbenchError as BrainbenchError
    from brainbench.errors import UnreachableError as UnreachableError
    from brainbench.reports.citation import Citation as Citation
    from brainbench.reports.citation import cite as cite
    from brainbench.reports.map_files import save_maps as save_maps
    from brainbench.reports.report import report as report
    from brainbench.results.comparison import Comparison as Comparison
    from brainbench.results.comparison import compare as compare
    from brainbench.results.record import Result as Result
    from brainbench.results.storage import read_result as read_result
    from brainbench.results.storage import write_result as write_result
    from brainbench.run.arrays import extract_features as extract_features
    from brainbench.run.arrays import load_dataset as load_dataset
    from brainbench.run.arrays import predict as predict
    from brainbench.run.evaluation import Outcome as Outcome
    from brainbench.run.evaluation import evaluate as evaluate
    from brainbench.run.evaluation import evaluate_many as evaluate_many
    from brainbench.run.loaded_dataset import LoadedDataset as LoadedDataset
    from brainbench.studies.bilingual.api import bilingual_study as bilingual_study
    from brainbench.studies.bilingual.api import transfer_tuning as transfer_tuning
    from brainbench.studies.bilingual.api import tune_brain as tune_brain
    from brainbench.studies.scramble_contrast.api import scramble_contrast as scramble_contrast
    from brainbench.studies.scramble_contrast.api import tune_stimulus as tune_stimulus

# Loaded on first use, so that `brainbench --help` imports nothing heavy.
_MODULES = {
    "get_dataset": "datasets.published",
    "RidgeCV": "encoding.estimator",
    "BrainbenchError": "errors",
    "UnreachableError": "errors",
    "Citation": "reports.citation",
    "cite": "reports.citation",
    "save_maps": "reports.map_files",
    "report": "reports.report",
    "Comparison": "results.comparison",
    "compare": "results.comparison",
    "Result": "results.record",
    "read_result": "results.storage",
    "write_result": "results.storage",
    "extract_features": "run.arrays",
    "load_dataset": "run.arrays",
    "predict": "run.arrays",
    "Outcome": "run.evaluation",
    "evaluate": "run.evaluation",
    "evaluate_many": "run.evaluation",
    "LoadedDataset": "run.loaded_dataset",
    "bilingual_study": "studies.bilingual.api",
    "transfer_tuning": "studies.bilingual.api",
    "tune_brain": "studies.bilingual.api",
    "scramble_contrast": "studies.scramble_contrast.api",
    "tune_stimulus": "studies.scramble_contrast.api",
}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'brainbench' has no attribute {name!r}")
        return getattr(import_module(f"brainbench.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]

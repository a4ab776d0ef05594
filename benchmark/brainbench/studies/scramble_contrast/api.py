"""The public functions of stimulus-tuning and its study."""

from pathlib import Path
from typing import Any

from brainbench.files import require_writable
from brainbench.protocol import Protocol, ProtocolChoice, load_protocol
from brainbench.results.contrast import ScrambledReadout, UnitSelection
from brainbench.results.record import Result
from brainbench.results.storage import result_path, write_result
from brainbench.run.cost import say_plan
from brainbench.run.evaluation import as_source
from brainbench.run.loaded_dataset import LoadedDataset
from brainbench.run.plan import Names, OneDataset, find_one_dataset
from brainbench.studies.scramble_contrast.contrast import Analysis
from brainbench.studies.scramble_contrast.fold_tuning import fold_tunings, tune_folds
from brainbench.studies.scramble_contrast.plan import study_stages, tuning_stages
from brainbench.studies.scramble_contrast.study import run_study
from brainbench.studies.scramble_contrast.tuning import StimulusSettings


def tune_stimulus(
    model: Any,
    dataset: OneDataset | None = None,
    *,
    out: str | Path,
    fold: int | None = None,
    trials: int = 3,
    epochs: int = 5,
    lora: int | None = None,
    accumulation: int = 1,
    seed: int = 0,
    protocol: ProtocolChoice | None = None,
    runs: Names | None = None,
    space: str | None = None,
    tokenizer: Any = None,
    revision: str | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
    plan: bool = False,
) -> dict[Path, str]:
    """Tune a model on a dataset's text, once for each outer fold (Merlin & Toneva).

    Parameters:
        model: A Hub id, a folder, or a loaded model with `tokenizer=`, which is left as it was.
        dataset: A name, a BIDS folder, or what `load_dataset` returned.
        protocol: By default `standard`, or that of a loaded dataset.
        out: A new folder. With several folds, it gets `fold-1`, `fold-2` and so on.
        fold: Only this fold, from 1.
        plan: Only print about how long it will take. Nothing is tuned.

    The other parameters are the options of `brainbench tune stimulus`.

    Returns:
        Each tuned model's folder, and the name of the fold whose text it never read.
    """
    settings = StimulusSettings(trials, epochs, lora, accumulation, seed)
    datasets, chosen = find_one_dataset(dataset, None, space, runs), _protocol(protocol, dataset)
    source = as_source(model, tokenizer, revision, None, device, trust_remote_code)
    tunings = fold_tunings(source, datasets, chosen, settings, Path(out), fold)
    say_plan(tuning_stages(list(tunings.values()), chosen))
    if plan:
        return {}
    tune_folds(tunings)
    return {folder: tuning.fold.name for folder, tuning in tunings.items()}


def scramble_contrast(
    model: Any,
    dataset: OneDataset | None = None,
    *,
    units: UnitSelection = "independent",
    scrambled_readout: ScrambledReadout = "refit",
    trials: int = 3,
    epochs: int = 5,
    lora: int | None = None,
    accumulation: int = 1,
    seed: int = 0,
    protocol: ProtocolChoice | None = None,
    subjects: Names | None = None,
    runs: Names | None = None,
    space: str | None = None,
    tokenizer: Any = None,
    revision: str | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
    plan: bool = False,
    out: str | Path | None = None,
) -> Result | None:
    """Merlin & Toneva's study: a base and a stimulus-tuned model, each intact and scrambled.

    Parameters:
        model: A Hub id, a folder, or a loaded model with `tokenizer=`, which is left as it was.
        dataset: A name, a BIDS folder, or what `load_dataset` returned.
        protocol: By default `standard`, or that of a loaded dataset.
        plan: Only print about how long it will take.
        out: A folder for the record. Nothing is written without it.

    The other parameters are the options of `brainbench study scramble-contrast`.

    Returns:
        The base model's record, with a `contrast` for the dataset; None with `plan`.
    """
    analysis = Analysis(units, scrambled_readout)
    settings = StimulusSettings(trials, epochs, lora, accumulation, seed)
    datasets, chosen = (
        find_one_dataset(dataset, subjects, space, runs),
        _protocol(protocol, dataset),
    )
    source = as_source(model, tokenizer, revision, None, device, trust_remote_code)
    if out and not plan:
        require_writable(Path(out) / "record.json")
    say_plan(study_stages(source, datasets, chosen, settings))
    if plan:
        return None
    result = run_study(source, datasets, chosen, settings, analysis)
    if out:
        write_result(result, result_path(result, Path(out)))
    return result


def _protocol(choice: ProtocolChoice | None, dataset: OneDataset | None) -> Protocol:
    default = dataset.protocol if isinstance(dataset, LoadedDataset) else "standard"
    return load_protocol(choice or default)

"""The public way to evaluate one model or many."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from brainbench.errors import UsageError
from brainbench.models.source import ModelSource, resolve_model
from brainbench.protocol import Protocol, ProtocolChoice, load_protocol
from brainbench.results.maps import Maps
from brainbench.results.record import Result
from brainbench.results.storage import result_path, write_result
from brainbench.run.downstream_job import DownstreamSettings, plan_downstream
from brainbench.run.loaded_dataset import LoadedDataset
from brainbench.run.own_features import FeatureChoice, OwnFeatures, feature_name, own_features
from brainbench.run.pipeline import Listener, plan_seconds, run_plan
from brainbench.run.plan import (
    Baseline,
    DatasetChoice,
    Names,
    Plan,
    find_datasets,
    parse_tasks,
    with_runs,
)

Baselines = Mapping[str, FeatureChoice] | Sequence[str | Path] | str | Path | None
_MOST_MODELS_IN_FLIGHT = 64
_FEATURE_FILES = (".npy", ".csv", ".tsv", ".txt")


@dataclass(frozen=True)
class Outcome:
    """One model's result, or the error that stopped it. `path` is where the record was written."""

    model: str
    result: Result | None = None
    path: Path | None = None
    error: Exception | None = None

    @property
    def maps(self) -> Maps:
        return self.result.maps if self.result else {}


def evaluate(
    model: Any = None,
    datasets: DatasetChoice = None,
    tasks: Names | None = None,
    *,
    features: FeatureChoice | None = None,
    name: str | None = None,
    tokenizer: Any = None,
    revision: str | None = None,
    baselines: Baselines = None,
    subjects: Names | None = None,
    runs: Names | None = None,
    space: str | None = None,
    protocol: ProtocolChoice | None = None,
    context: int | None = None,
    layer: int | None = None,
    device: str = "auto",
    dtype: str | None = None,
    trust_remote_code: bool = False,
    track: str = "finetune",
    downstream_data: str | Path | None = None,
    seeds: int | None = None,
    max_examples: int | None = None,
    out: str | Path | None = None,
    executor: Executor | None = None,
) -> Result:
    """Score one model, or one set of word features.

    Parameters:
        model: A Hub id, a folder, or a loaded transformers model with `tokenizer=`.
        datasets: Names, BIDS folders, or what `load_dataset` returned.
        tasks: Of alignment, controls, scramble and perplexity (the default four), glue and clue.
        features: In place of a model: (n_words, width), a file of that, or a function that is
            given each run's words as a list and returns a row for each.
        name: What the record calls the features.
        baselines: Name -> "static", another model, or features. The result says what the model
            adds to each.
        subjects, runs: Only these. The result is marked as a subset.
        protocol: A name, a TOML file, or a dict of changes. By default `standard`, or that of a
            loaded dataset.
        context: Words per window. layer: A fixed layer, where 0 is the embeddings.
        out: A folder for the record and its maps. Nothing is written without it.

    The other parameters are the options of `brainbench evaluate`.

    Returns:
        The record, with its `maps` and `to_frame()`.
    """
    options = {key: value for key, value in locals().items() if key not in ("model", "name")}
    if (model is None) == (features is None):
        raise UsageError("give a model or `features=`. To add one to the other, use `baselines=`.")
    if features is not None:
        options["features"] = {name or feature_name(features): features}
    elif name:
        raise UsageError("`name=` goes with `features=`; a model has its own.")
    (outcome,) = evaluate_many([] if model is None else [model], **options)
    if outcome.error:
        raise outcome.error
    assert outcome.result
    return outcome.result


def evaluate_many(
    models: Any,
    datasets: DatasetChoice = None,
    tasks: Names | None = None,
    *,
    features: Mapping[str, FeatureChoice] | None = None,
    tokenizer: Any = None,
    revision: str | None = None,
    baselines: Baselines = None,
    subjects: Names | None = None,
    runs: Names | None = None,
    space: str | None = None,
    protocol: ProtocolChoice | None = None,
    context: int | None = None,
    layer: int | None = None,
    device: str = "auto",
    dtype: str | None = None,
    trust_remote_code: bool = False,
    track: str = "finetune",
    downstream_data: str | Path | None = None,
    seeds: int | None = None,
    max_examples: int | None = None,
    out: str | Path | None = None,
    executor: Executor | None = None,
    on_dataset: Listener | None = None,
    plan: bool = False,
) -> Iterator[Outcome]:
    """Yield each model's outcome as it finishes. One that fails does not stop the others.

    Parameters:
        models: A list of models, or one.
        features: Name -> features, each scored like another model.
        executor: Where the jobs run, such as Dask's. Its workers must see the same files.
        on_dataset: Called with the model, and each dataset's name and result when ready.
        plan: Only print how long each model would take here. The outcomes have no result.

    The other parameters are those of `evaluate`.
    """
    is_one = isinstance(models, str | Path) or hasattr(models, "forward")
    listed = [models] if is_one else list(models)
    brain_tasks, downstream_tasks = parse_tasks(tasks)
    settings = DownstreamSettings.checked(track, seeds, max_examples)
    folder = Path(downstream_data) if downstream_data else None
    chosen = load_protocol(protocol or _protocol_of(datasets), context, layer)
    groups = find_datasets(datasets, subjects, space) if brain_tasks else []
    work = Plan(chosen, brain_tasks, groups, plan_downstream(downstream_tasks, settings, folder))
    if (baselines is not None or features) and "alignment" not in brain_tasks:
        raise UsageError("features and baselines are scored by the task `alignment`. Add it.")
    # Features have a row for every word of a dataset, whichever runs are then scored.
    entrants = [
        own_features(k, own, work.each_dataset, chosen) for k, own in (features or {}).items()
    ]
    work = replace(
        work,
        datasets=[with_runs(group, runs) for group in groups],
        baselines=_baselines(baselines, work, dtype, device, trust_remote_code),
        device=device,
    )
    if out and not plan:
        Path(out).mkdir(parents=True, exist_ok=True)

    def attempt(model: Any) -> Outcome:
        name = str(model) if isinstance(model, str | Path) else type(model).__name__
        try:
            source: ModelSource | OwnFeatures
            if isinstance(model, OwnFeatures):
                name, source, workers = model.name, model, executor
            else:
                source = as_source(model, tokenizer, revision, dtype, device, trust_remote_code)
                workers = None if source.loaded else executor
            if plan:
                from brainbench.run.cost import say_plan

                say_plan({f"{name}, {k}": own for k, own in plan_seconds(source, work).items()})
                return Outcome(name)
            result = run_plan(source, work, workers, on_dataset)
            path = result_path(result, Path(out)) if out else None
            if path:
                write_result(result, path)
        except Exception as error:
            return Outcome(name, error=error)
        return Outcome(name, result, path)

    if plan or executor is None or not all(isinstance(model, str | Path) for model in listed):
        yield from map(attempt, [*listed, *entrants])
        return
    # These threads only wait for workers, so that all models' jobs are queued together.
    drivers = ThreadPoolExecutor(_MOST_MODELS_IN_FLIGHT)
    try:
        pending = [drivers.submit(attempt, model) for model in (*listed, *entrants)]
        yield from (done.result() for done in as_completed(pending))
    finally:
        drivers.shutdown(wait=False, cancel_futures=True)


def as_source(
    model: Any,
    tokenizer: Any = None,
    revision: str | None = None,
    dtype: str | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
) -> ModelSource:
    if isinstance(model, str | Path):
        if tokenizer is not None:
            raise UsageError("`tokenizer=` goes with a loaded model; an id or folder has its own.")
        return resolve_model(
            model,
            revision=revision,
            dtype=dtype or "float32",
            device=device,
            trust_remote_code=trust_remote_code,
        )
    from brainbench.models.in_memory import wrap_loaded

    source = wrap_loaded(model, tokenizer)
    if revision or dtype not in (None, source.dtype) or device not in ("auto", source.device):
        raise UsageError(
            "a loaded model runs as it is: set its revision, dtype and device yourself."
        )
    return source


def _protocol_of(datasets: DatasetChoice) -> Protocol | str:
    listed = datasets if isinstance(datasets, Sequence) else [datasets]
    protocols = {data.protocol for data in listed if isinstance(data, LoadedDataset)}
    if len(protocols) > 1:
        raise UsageError("the datasets were loaded under different protocols. Give `protocol=`.")
    return protocols.pop() if protocols else "standard"


def _baselines(
    choices: Baselines, plan: Plan, dtype: str | None, device: str, trust_remote_code: bool
) -> dict[str, Baseline]:
    if isinstance(choices, Mapping):
        named = list(choices.items())
    elif isinstance(choices, str | Path | list | tuple | None):
        listed = [choices] if isinstance(choices, str | Path) else choices or ()
        named = [(_baseline_name(choice), choice) for choice in listed]
    else:
        raise UsageError('baselines need names, as in baselines={"mine": features}.')
    found: dict[str, Baseline] = {}
    for name, choice in named:
        if name in found:
            raise UsageError(f"two baselines are named {name!r}. Rename a file.")
        if not isinstance(choice, str | Path) or _is_feature_file(choice):
            found[name] = own_features(name, choice, plan.each_dataset, plan.protocol)
        elif choice == "static":
            found[name] = "static"
        else:
            found[name] = as_source(choice, None, None, dtype, device, trust_remote_code)
    return found


def _baseline_name(choice: FeatureChoice) -> str:
    if not isinstance(choice, str | Path) or _is_feature_file(choice):
        return feature_name(choice)
    return Path(choice).resolve().name if Path(choice).is_dir() else str(choice)


def _is_feature_file(choice: str | Path) -> bool:
    path = Path(choice).expanduser()
    return path.is_file() or path.suffix.lower() in _FEATURE_FILES

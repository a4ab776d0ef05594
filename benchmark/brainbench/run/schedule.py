"""The steps that a dataset's missing parts need, in order, each with a rough cost."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from brainbench.alignment.parts import ModelPart
from brainbench.models.conditions import STATIC
from brainbench.progress import portion
from brainbench.run.cache import Cached
from brainbench.run.dataset_job import DatasetJob
from brainbench.run.features import ModelFeatures
from brainbench.run.operations import OVERHEAD, fit_operations, map_operations, reading_operations
from brainbench.stimulus import Stimulus

# Of a step that reads several stories. It is lost if the run is killed.
_MOST_JOINT_COST = 2e13


@dataclass(frozen=True)
class Step:
    """`cost` is in floating-point operations."""

    label: str
    cost: float
    work: Callable[[], object]

    def __call__(self) -> None:
        with portion(self.label, self.cost):
            self.work()


@dataclass(frozen=True)
class Phase:
    """Steps that may run side by side. `stage` is the name under which they are timed."""

    stage: str
    steps: list[Step]


def schedule(job: DatasetJob, side_by_side: bool = False) -> list[Phase]:
    """Scrambled text is read after the model's fit, which says what layers it needs.

    Stories are read together, in fuller batches, unless steps will run `side_by_side`.
    """
    readings = partial(_readings, job, 0 if side_by_side else _MOST_JOINT_COST)
    missing = [name for name, entry in job.parts.items() if not entry.is_intact()]
    gains = [name for name in job.baselines if f"gain over {name}" in missing]
    first, second = list[Step](), list[Step]()
    if missing and isinstance(job.features, ModelFeatures):
        model, with_losses = job.model, "perplexity" in missing
        fitted = model if "model" in missing or gains else model.under(model.condition, ())
        if fitted.layers or with_losses:
            first += readings(fitted, with_losses)
        for number, draw in enumerate(job.draws("scrambled")):
            scored = with_losses and number == 0
            if "scramble" in missing:
                second += readings(draw, scored, job.parts["model"])
            elif scored:
                second += readings(draw.under(draw.condition, ()), scored)
        if "controls" in missing:
            first += readings(model.under(STATIC))
            for draw in job.draws("untrained"):
                second += readings(draw)
    for baseline in (job.baselines[name] for name in gains):
        if isinstance(baseline, ModelFeatures):
            first += readings(baseline)
    if job.setting.dataset.reliable_units and set(missing) - {"perplexity"}:
        label = f"{job.setting.dataset.name}: choosing units"
        first.append(Step(label, _fit_cost(job, 3), job.setting.choose_units))
    return [
        Phase("features", first),
        Phase("fits", _fits(job, (name for name in missing if name == "model"))),
        Phase("features", second),
        Phase("fits", _fits(job, (name for name in missing if name != "model"))),
    ]


def _readings(
    job: DatasetJob,
    most_cost: float,
    features: ModelFeatures,
    with_losses: bool = False,
    fit: Cached | None = None,
) -> Iterator[Step]:
    dataset = job.setting.dataset
    texts = {text.fingerprint: text for text in dataset.texts}
    retimed = {r.stimulus.fingerprint: r.stimulus for r in dataset.runs}.items()
    others = [stimulus for fingerprint, stimulus in retimed if fingerprint not in texts]
    for stimuli, scored in ((list(texts.values()), with_losses), (others, False)):
        share = OVERHEAD / len(retimed)
        costs = {s: share + reading_operations(features, s, scored) for s in stimuli}
        for group in _groups(costs, most_cost):
            label = f"{dataset.name}: reading, {features.condition}"
            work = partial(_read, features, group, scored, fit)
            yield Step(label, sum(costs[stimulus] for stimulus in group), work)


def _groups(costs: Mapping[Stimulus, float], most_cost: float) -> list[list[Stimulus]]:
    groups: list[list[Stimulus]] = []
    for stimulus in costs:
        if not groups or sum(costs[own] for own in (*groups[-1], stimulus)) > most_cost:
            groups.append([])
        groups[-1].append(stimulus)
    return groups


def _read(
    features: ModelFeatures, stimuli: Sequence[Stimulus], with_losses: bool, fit: Cached | None
) -> None:
    if fit:
        chosen = fit.read_record(ModelPart)[0].layers.values()
        features = features.under(features.condition, list(chosen))
    features.fill(stimuli, with_losses)


def _fits(job: DatasetJob, parts: Iterable[str]) -> list[Step]:
    n_layers = len(job.features.layers) if isinstance(job.features, ModelFeatures) else 1
    n_draws = job.setting.n_draws
    # Scoring the chosen layer in all measures costs about as much as two more fits.
    n_fits = {
        "model": n_layers + 3,
        "controls": n_draws * (n_layers + 2) + 3,
        "scramble": 3 * n_draws,
        "ceiling": 1,
        "low-level features": 0,
        "perplexity": 0,
    }
    of_maps = map_operations(job.setting.dataset, job.features.shape[1])
    return [
        Step(
            f"{job.setting.dataset.name}: scoring, {part}",
            _fit_cost(job, n_fits.get(part, 30)) + (of_maps if part == "model" else 0),
            partial(job.compute, part),
        )
        for part in parts
    ]


def _fit_cost(job: DatasetJob, n_fits: int) -> float:
    return fit_operations(job.setting.dataset, job.features.shape[1], n_fits)

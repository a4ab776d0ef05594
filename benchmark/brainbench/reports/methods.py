"""A record's methods, in LaTeX: the model, the data, the other tasks and the warnings."""

from collections.abc import Iterator

from brainbench.datasets.published import descriptor_of
from brainbench.downstream.catalog import MOST_PROBE_EXAMPLES
from brainbench.figures.wording import counted
from brainbench.reports.alignment_methods import alignment_sentences, dataset_sentences
from brainbench.reports.phrases import cited, listed
from brainbench.results.contrast import Contrast
from brainbench.results.escaping import latex_text
from brainbench.results.record import DatasetResult, Result, Tuning

_PAPERS = ("merlin2022", "negi2025")
_BENCHMARK_KEYS = {"glue": "glue2018", "clue": "clue2020"}
_TUNINGS = {
    "stimulus": ("by language modelling on the text of {}", "merlin2022"),
    "brain": ("to predict the fMRI of {}", "negi2025"),
    "transfer": ("by taking over the weight changes of a model tuned on {}", "negi2025"),
}
_TRACKS = {
    "finetune": "fine-tuning all weights",
    "probe": f"a linear probe on the frozen model ({MOST_PROBE_EXAMPLES:,} examples at most)",
}


def methods_paragraph(result: Result) -> str:
    """Only what the record says was done. Its names and notes are escaped."""
    sentences = [*_model(result), *alignment_sentences(result)]
    for name, dataset in result.datasets.items():
        sentences += [_dataset(name, dataset), *dataset_sentences(name, dataset, result.protocol)]
        if dataset.contrast:
            sentences.append(_contrast(dataset.contrast))
    sentences += [*_perplexity(result), *_downstream(result)]
    if warnings := [latex_text(warning).rstrip(".") + "." for warning in _warnings(result)]:
        sentences += ["The record notes the following.", *warnings]
    return " ".join([*sentences, _software(result)])


def _model(result: Result) -> Iterator[str]:
    model, protocol = result.model, result.protocol
    name, checksum = latex_text(model.name), model.weights_hash[:12]
    if model.kind == "features":
        subject = f"our own word features ({name}; checksum {checksum})"
    else:
        identity = f"commit {model.commit}" if model.commit else f"weights {checksum}"
        facts = f"{model.kind}, {model.n_parameters:,} parameters"
        subject = f"{name} ({facts}; {identity}; {latex_text(result.environment.dtype)})"
    papers = [paper for paper in _PAPERS if protocol.name.removesuffix("-custom") == paper]
    yield (
        f"We evaluated {subject} with brainbench{cited('brainbench')}, under protocol "
        f"{latex_text(protocol.name)}{cited(*papers)}, version {protocol.version} "
        f"(hash {result.protocol_hash[:12]})."
    )
    for index, step in enumerate(model.tuning):
        yield _tuning(step, "It was then" if index else "The model was")
    if model.tuned_on and not model.tuning:
        yield f"The model had been tuned on {latex_text(listed(model.tuned_on))}."
    if model.tuned_on or model.tuning:
        yield "Held-out data whose text it had read in tuning was not scored."


def _tuning(step: Tuning, opening: str) -> str:
    how, paper = _TUNINGS[step.method]
    settings = ", ".join(
        f"{name.replace('_', ' ')} {str(value)[:12] if name.endswith('hash') else value}"
        for name, value in step.settings.items()
        if value is not None
    )
    dataset = latex_text(step.dataset or "another dataset") + _references(step.dataset or "")
    text = f"{opening} tuned from {latex_text(step.base_model)} {how.format(dataset)}"
    text += f", following{cited(paper)}"
    return f"{text} ({latex_text(settings)})." if settings else f"{text}."


def _references(dataset: str) -> str:
    published = descriptor_of(dataset)
    return cited(*published.references) if published else ""


def _dataset(name: str, dataset: DatasetResult) -> str:
    responses = "SIMULATED responses" if dataset.simulated else "fMRI"
    source = latex_text(name) if dataset.simulated else latex_text(name) + _references(name)
    if dataset.subset:
        source = f"a subset of {source}"
    # Data that was published as a mean over people is stored as one subject of this name.
    is_mean = dataset.subjects == ["group"]
    people = "a group's mean" if is_mean else counted(len(dataset.subjects), "subject")
    units = f", {counted(dataset.n_units, 'scored unit')} in all" if dataset.n_units else ""
    return (
        f"We used {responses} from {source} ({people}{units}; data hash {dataset.data_hash[:12]})."
    )


def _contrast(contrast: Contrast) -> str:
    weights = f"LoRA adapters of rank {contrast.lora_rank}" if contrast.lora_rank else "all weights"
    units = {
        "paper": "the units that the tuned model predicted significantly",
        "independent": "units chosen independently of both models",
    }[contrast.unit_selection]
    readout = {"refit": "fitted again", "intact": "that was fitted on intact text"}
    return (
        f"For each fold we tuned the model on the training text ({weights}; a random search of "
        f"{counted(contrast.trials, 'trial')} of at most {counted(contrast.max_epochs, 'epoch')}; "
        f"seed {contrast.seed}), and contrasted what scrambling costs the tuned and the base "
        f"model{cited('merlin2022')}, in {units}. Scrambled text was scored with a readout "
        f"{readout[contrast.scrambled_readout]}."
    )


def _perplexity(result: Result) -> Iterator[str]:
    methods = {d.perplexity.method for d in result.datasets.values() if d.perplexity}
    if "causal" in methods:
        yield "Perplexity and bits per byte count each word once, given its window."
    if "pseudo" in methods:
        sample = ", on a fixed sample of at most 300 windows" if result.protocol.version > 1 else ""
        yield f"The text was scored by pseudo-likelihood{cited('kauf2023')}{sample}."


def _downstream(result: Result) -> Iterator[str]:
    for track, scores in result.downstream.items():
        keys = [key for b, key in _BENCHMARK_KEYS.items() if any(t.startswith(b) for t in scores)]
        tasks = []
        for name, score in scores.items():
            facts = [latex_text(score.metric), counted(len(score.seeds), "seed")]
            if score.partial:
                facts.append("partial data")
            tasks.append(f"{latex_text(name)} ({', '.join(facts)})")
        if tasks:
            how = _TRACKS[track]
            yield f"We scored {listed(tasks)} on the validation sets{cited(*keys)}, by {how}."


def _warnings(result: Result) -> Iterator[str]:
    yield from result.notes
    if result.model.remote_code:
        yield "The model ran with code from its own repository"
    if declared := result.declaration:
        if declared.trained_on_stimuli:
            yield "The model is declared as trained on the benchmark's texts"
        if declared.trained_on_recordings:
            yield "The model is declared as trained on the benchmark's recordings"
    for name, dataset in result.datasets.items():
        yield from (f"On {name}: {note}" for note in dataset.notes)
        if dataset.n_dead_units:
            dead = counted(dataset.n_dead_units, "constant or missing unit")
            yield f"On {name}: the score leaves out {dead}"
        choices = dataset.alignment.choices if dataset.alignment else []
        if n_at_edge := sum(choice.at_grid_edge for choice in choices):
            share = f"{n_at_edge} of {counted(len(choices), 'fit')}"
            yield f"On {name}: the penalty was at its grid's edge in {share}"


def _software(result: Result) -> str:
    runs = []
    for environment in (*result.earlier_environments, result.environment):
        versions = ", ".join(f"{name} {version}" for name, version in environment.packages.items())
        runs.append(f"{versions}, on {environment.device}")
    return f"Software: {latex_text('; and '.join(runs))}."

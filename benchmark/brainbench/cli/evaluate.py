from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import brainbench
from brainbench.cli import options
from brainbench.errors import BrainbenchError, UsageError

if TYPE_CHECKING:
    from brainbench.results.record import DatasetResult, ModelInfo, Result

Models = Annotated[
    list[str] | None, typer.Option(help="Hugging Face ids (id@revision works) or folders.")
]
ModelsFile = Annotated[Path | None, typer.Option(help="A file with one model a line.")]
Tasks = Annotated[
    list[str] | None,
    typer.Option(
        help="alignment, controls, scramble, perplexity (the default four), glue, clue, "
        "a single task such as glue:rte, or all."
    ),
]


def evaluate(
    model: Models = None,
    models_file: ModelsFile = None,
    revision: options.Revision = None,
    features: Annotated[
        list[Path] | None,
        typer.Option(help="Score these files like models: .npy or a table, with a row per word."),
    ] = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(help="Say what the model adds to: static, another model, or a feature file."),
    ] = None,
    dataset: options.Datasets = None,
    subjects: options.Subjects = None,
    runs: options.Runs = None,
    space: options.Space = None,
    tasks: Tasks = None,
    protocol: options.ProtocolName = "standard",
    context: Annotated[
        int | None, typer.Option(metavar="WORDS", help="Words per window; standard has 20.")
    ] = None,
    layer: Annotated[
        int | None, typer.Option(metavar="N", help="Use this layer; 0 is the embeddings.")
    ] = None,
    device: options.Device = "auto",
    dtype: Annotated[str, typer.Option(help="float32, bfloat16 or float16.")] = "float32",
    trust_remote_code: options.TrustRemoteCode = False,
    track: options.Track = "finetune",
    downstream_data: options.DownstreamData = None,
    seeds: options.Seeds = 3,
    max_examples: options.MaxExamples = None,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler.")] = None,
    plan: options.Plan = False,
    out: options.ResultsFolder = Path("results"),
    as_json: options.Json = False,
) -> None:
    """Score models on fMRI alignment, controls, scrambling, perplexity, GLUE and CLUE."""
    from brainbench.cli.summary import show_comparison
    from brainbench.progress import say
    from brainbench.run.execution import dask_executor

    models = listed_models(model, models_file) if model or models_file or not features else []
    own = {path.stem: path for path in features or ()}
    if len(own) < len(set(features or ())):
        raise UsageError("two feature files have the same name. Rename one.")
    count, results, failures = len(models) + len(own), [], []
    printer = _Printer(as_json, one_line=count > 1)
    with dask_executor(scheduler) as executor:
        for outcome in brainbench.evaluate_many(
            models,
            dataset,
            tasks,
            features=own,
            baselines=baseline,
            revision=revision,
            subjects=subjects,
            runs=runs,
            space=space,
            protocol=protocol,
            context=context,
            layer=layer,
            device=device,
            dtype=dtype,
            trust_remote_code=trust_remote_code,
            track=track,
            downstream_data=downstream_data,
            seeds=seeds,
            max_examples=max_examples,
            plan=plan,
            out=out,
            executor=executor,
            # Workers finish several models at once, and their tables would interleave.
            on_dataset=None if as_json or executor else printer.dataset,
        ):
            if outcome.result:
                results.append(outcome.result)
                printer.result(outcome.result, outcome.path)
            elif outcome.error and count == 1:
                raise outcome.error
            elif outcome.error:
                expected = isinstance(outcome.error, BrainbenchError)
                say(f"error: {outcome.model}: {outcome.error if expected else repr(outcome.error)}")
                failures.append(outcome.model)
                printer.has_begun = False
    if not as_json:
        show_comparison(results)
    if failures:
        raise BrainbenchError(f"{len(failures)} of {count} models failed: {', '.join(failures)}.")


@dataclass
class _Printer:
    """Prints a model's datasets as they become ready, and then the rest of its result."""

    as_json: bool
    one_line: bool
    has_begun: bool = False

    def dataset(self, model: "ModelInfo", name: str, dataset: "DatasetResult") -> None:
        from brainbench.cli.summary import show_dataset
        from brainbench.progress import plain_console

        if not self.has_begun:
            plain_console().print(f"\n{model.name}", style="bold")
        self.has_begun = True
        show_dataset(name, dataset, model.kind)

    def result(self, result: "Result", path: Path | None) -> None:
        from brainbench.cli.summary import show_result

        rest = result.model_copy(update={"datasets": {}}) if self.has_begun else result
        show_result(rest, path, self.as_json, self.one_line)
        self.has_begun = False


def listed_models(named: list[str] | None, file: Path | None) -> list[str]:
    from brainbench.data.formats.text import read_text, split_lines

    lines = split_lines(read_text(file, 10**7)) if file else []
    listed = [line.partition("#")[0].strip() for line in lines]
    if not (models := list(dict.fromkeys(filter(None, [*(named or ()), *listed])))):
        raise UsageError("name a model, as in --model distilbert/distilgpt2.")
    return models

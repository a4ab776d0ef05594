from pathlib import Path
from typing import Annotated, Literal

import typer

import brainbench
from brainbench.cli import options, tune

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Run either paper's whole study."
)


@app.command("scramble-contrast", cls=options.ListCommand)
def scramble_contrast(
    model: options.Model,
    dataset: options.OneDataset = None,
    revision: options.Revision = None,
    subjects: options.Subjects = None,
    runs: options.Runs = None,
    space: options.Space = None,
    protocol: options.ProtocolName = "standard",
    units: Annotated[
        Literal["independent", "paper"],
        typer.Option(help="paper: only units significant under the tuned model, which favours it."),
    ] = "independent",
    scrambled_readout: Annotated[
        Literal["refit", "intact"],
        typer.Option(help="intact: test the readout fitted on intact text on scrambled text."),
    ] = "refit",
    trials: tune.Trials = 3,
    epochs: tune.SearchEpochs = 5,
    lora: options.Lora = None,
    accumulation: tune.Accumulation = 1,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    trust_remote_code: options.TrustRemoteCode = False,
    plan: options.Plan = False,
    out: options.ResultsFolder = Path("results"),
    as_json: options.Json = False,
) -> None:
    """Merlin & Toneva: base and stimulus-tuned models, each intact and scrambled."""
    from brainbench.cli.summary import show_result
    from brainbench.results.storage import result_path

    result = brainbench.scramble_contrast(
        model,
        dataset,
        units=units,
        scrambled_readout=scrambled_readout,
        trials=trials,
        epochs=epochs,
        lora=lora,
        accumulation=accumulation,
        seed=seed,
        protocol=protocol,
        subjects=subjects,
        runs=runs,
        space=space,
        revision=revision,
        device=device,
        trust_remote_code=trust_remote_code,
        plan=plan,
        out=out,
    )
    if result:
        show_result(result, result_path(result, out), as_json)


@app.command(cls=options.ListCommand)
def bilingual(
    model: Annotated[
        list[str], typer.Option(help="The English and then the Chinese model, or one.")
    ],
    dataset: Annotated[
        list[str] | None,
        typer.Option(help="A bilingual dataset, or one dataset per language."),
    ] = None,
    language: Annotated[
        str | None, typer.Option(help="Tune in this language only: en or zh.")
    ] = None,
    subjects: Annotated[
        list[str] | None, typer.Option(help="Tune only on these participants.")
    ] = None,
    space: options.Space = None,
    epochs: tune.BrainEpochs = 30,
    learning_rate: tune.LearningRate = 1e-4,
    loss: tune.Loss = "nt-xent",
    region: tune.Region = None,
    shuffled: tune.Shuffled = False,
    lora: options.Lora = None,
    only_change: tune.OnlyChange = False,
    tasks: Annotated[
        list[str] | None, typer.Option(help="glue, clue (both by default), glue:rte, or none.")
    ] = None,
    track: options.Track = "finetune",
    downstream_data: options.DownstreamData = None,
    seeds: options.Seeds = 3,
    max_examples: options.MaxExamples = None,
    device: options.Device = "auto",
    plan: options.Plan = False,
    out: Annotated[Path, typer.Option(help="For the tuned models and the record.")] = Path(
        "results/bilingual"
    ),
    as_json: options.Json = False,
) -> None:
    """Negi et al.: brain-tune per participant and language, then test alignment, GLUE and CLUE."""
    from brainbench.cli.summary import show_json, show_tables
    from brainbench.progress import say
    from brainbench.results.storage import study_path
    from brainbench.studies.bilingual.tables import bilingual_tables

    study = brainbench.bilingual_study(
        model,
        dataset,
        out=out,
        language=language,
        subjects=subjects,
        space=space,
        epochs=epochs,
        learning_rate=learning_rate,
        loss=loss,
        region=region,
        shuffled=shuffled,
        lora=lora,
        only_change=only_change,
        tasks=tasks,
        track=track,
        downstream_data=downstream_data,
        seeds=seeds,
        max_examples=max_examples,
        device=device,
        plan=plan,
    )
    if study is None:
        return
    if as_json:
        show_json(study)
    else:
        show_tables(bilingual_tables(study))
    say(f"\nSaved {study_path(study, out)}")

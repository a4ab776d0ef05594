from pathlib import Path
from typing import Annotated, Literal

import typer

import brainbench
from brainbench.cli import options

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Fine-tune a model on text or on fMRI."
)
Out = Annotated[Path, typer.Option(help="A new folder for the tuned model.")]
Trials = Annotated[int, typer.Option(min=1, help="Trials of the random search; the paper has 100.")]
SearchEpochs = Annotated[int, typer.Option(min=1, help="Most epochs a trial; the paper has 40.")]
Accumulation = Annotated[
    int, typer.Option(min=1, max=16, help="Passes per update, to save memory.")
]
BrainEpochs = Annotated[int, typer.Option(min=1, help="Epochs; the best on validation is kept.")]
LearningRate = Annotated[float, typer.Option(min=0, help="AdamW's learning rate.")]
Loss = Annotated[
    Literal["nt-xent", "mse"], typer.Option(help="Between predicted and recorded BOLD.")
]
Region = Annotated[str | None, typer.Option(help="A region's name, or scored. Default: all units.")]
Shuffled = Annotated[bool, typer.Option("--shuffled", help="The control: block-shuffled BOLD.")]
OnlyChange = Annotated[
    bool, typer.Option("--only-change", help="Add what tuning changed, not the whole encoder.")
]


@app.command(cls=options.ListCommand)
def stimulus(
    model: options.Model,
    out: Out,
    dataset: options.OneDataset = None,
    revision: options.Revision = None,
    runs: options.Runs = None,
    space: options.Space = None,
    protocol: options.ProtocolName = "standard",
    fold: Annotated[int | None, typer.Option(help="Tune only for this outer fold, from 1.")] = None,
    trials: Trials = 3,
    epochs: SearchEpochs = 5,
    lora: options.Lora = None,
    accumulation: Accumulation = 1,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    trust_remote_code: options.TrustRemoteCode = False,
    plan: options.Plan = False,
) -> None:
    """Tune on a dataset's text (Merlin & Toneva): one model per outer fold."""
    saved = brainbench.tune_stimulus(
        model,
        dataset,
        out=out,
        fold=fold,
        trials=trials,
        epochs=epochs,
        lora=lora,
        accumulation=accumulation,
        seed=seed,
        protocol=protocol,
        runs=runs,
        space=space,
        revision=revision,
        device=device,
        trust_remote_code=trust_remote_code,
        plan=plan,
    )
    for folder, held_out in saved.items():
        typer.echo(f"Saved {folder}, which never saw {held_out}")


@app.command()
def brain(
    model: options.Model,
    subject: Annotated[str, typer.Option(help="The participant whose BOLD is the target.")],
    out: Out,
    dataset: options.OneDataset = None,
    revision: options.Revision = None,
    space: options.Space = None,
    epochs: BrainEpochs = 30,
    learning_rate: LearningRate = 1e-4,
    loss: Loss = "nt-xent",
    region: Region = None,
    shuffled: Shuffled = False,
    lora: options.Lora = None,
    accumulation: Annotated[int, typer.Option(min=1, help="Batches per update.")] = 1,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    trust_remote_code: options.TrustRemoteCode = False,
    plan: options.Plan = False,
) -> None:
    """Tune on one participant's fMRI (Negi et al.), using the `tune` stories only."""
    brainbench.tune_brain(
        model,
        dataset,
        subject=subject,
        out=out,
        epochs=epochs,
        learning_rate=learning_rate,
        loss=loss,
        region=region,
        shuffled=shuffled,
        lora=lora,
        accumulation=accumulation,
        seed=seed,
        space=space,
        revision=revision,
        device=device,
        trust_remote_code=trust_remote_code,
        plan=plan,
    )
    if not plan:
        typer.echo(f"Saved {out}")


@app.command()
def transfer(
    model: Annotated[str, typer.Option(help="The tuned model.")],
    target: Annotated[str, typer.Option(help="The model that keeps its embeddings and tokenizer.")],
    out: Out,
    only_change: OnlyChange = False,
    base: Annotated[
        str | None, typer.Option(help="The model before tuning, if not on the Hub.")
    ] = None,
) -> None:
    """Put a tuned encoder into another language's model of the same shape."""
    brainbench.transfer_tuning(model, target, out=out, only_change=only_change, base=base)
    typer.echo(f"Saved {out}")

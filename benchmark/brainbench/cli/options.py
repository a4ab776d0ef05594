"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

Model = Annotated[str, typer.Option(help="A Hugging Face id (id@revision works), or a folder.")]
Revision = Annotated[str | None, typer.Option(help="A branch, tag or commit on the Hub.")]
DatasetName = Annotated[str, typer.Argument(help="The dataset's name.")]
OneDataset = Annotated[str | None, typer.Option(help="A dataset's name, or a BIDS folder.")]
Datasets = Annotated[
    list[str] | None,
    typer.Option(help="Names or BIDS folders. Default: every real dataset installed, else core."),
]
Subjects = Annotated[list[str] | None, typer.Option(help="Only these subjects, such as 18 22.")]
Runs = Annotated[list[str] | None, typer.Option(help="Only these runs, by name.")]
Space = Annotated[str | None, typer.Option(help="Which form of a BIDS tree's BOLD to read.")]
ProtocolName = Annotated[
    str, typer.Option(help="standard, long, merlin2022, negi2025 or FILE.toml.")
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
TrustRemoteCode = Annotated[
    bool, typer.Option("--trust-remote-code", help="Run the code that comes with the model.")
]
Track = Annotated[str, typer.Option(help="For GLUE and CLUE: finetune or probe.")]
DownstreamData = Annotated[
    Path | None,
    typer.Option(help="A folder with glue/<task>/ and clue/<task>/, instead of the Hub."),
]
Seeds = Annotated[int, typer.Option(min=1, help="Seeds per GLUE or CLUE task.")]
MaxExamples = Annotated[
    int | None, typer.Option(min=1, help="Cut every GLUE or CLUE split; marks the score partial.")
]
Lora = Annotated[int | None, typer.Option(min=1, metavar="RANK", help="Train LoRA adapters only.")]
Seed = Annotated[int, typer.Option(min=0, help="Seed of the training.")]
Plan = Annotated[bool, typer.Option("--plan", help="Print about how long it will take, and stop.")]
ResultsFolder = Annotated[Path, typer.Option(help="Where the result is written.")]
Json = Annotated[bool, typer.Option("--json", help="Print the record alone on stdout.")]
RecordFile = Annotated[Path, typer.Argument(help="A result record (.json).")]
Submissions = Annotated[Path, typer.Option(help="The submissions folder of a checkout.")]


class ListCommand(TyperCommand):
    """Lets a repeatable option take several values at once, as a shell's `--bold *.nii` gives."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        repeatable = {name for option in self.params if option.multiple for name in option.opts}
        expanded: list[str] = []
        current = None
        for argument in args:
            if argument.startswith("-"):
                current = argument if argument in repeatable else None
            elif current and expanded[-1] != current:
                expanded.append(current)
            expanded.append(argument)
        return super().parse_args(ctx, expanded)

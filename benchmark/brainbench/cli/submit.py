from pathlib import Path
from typing import Annotated, Literal

import typer

from brainbench.cli import options
from brainbench.errors import UsageError

TrainedOn = Annotated[
    Literal["none", "stimuli", "recordings", "both"] | None,
    typer.Option(help="What of the benchmark the model was trained on, general pretraining aside."),
]
_LONGEST_DETAILS = 1000


def submit(
    record: options.RecordFile,
    trained_on: TrainedOn = None,
    details: Annotated[
        str, typer.Option(help="A sentence on that training, shown on the site.")
    ] = "",
    submissions: options.Submissions = Path("submissions"),
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite the entry; do not add to it.")
    ] = False,
) -> None:
    """Put a record among the submissions, and print the commands for the pull request."""
    from brainbench.leaderboard import submission
    from brainbench.results.record import Declaration
    from brainbench.results.storage import read_result

    result = submission.submittable(read_result(record))
    if not submissions.is_dir():
        raise UsageError(
            f"there is no folder {submissions}. Run this in a clone, or give --submissions."
        )
    if len(details) > _LONGEST_DETAILS:
        raise UsageError(f"--details may have {_LONGEST_DETAILS} characters at most.")
    if trained_on:
        stimuli, recordings = (trained_on in (kind, "both") for kind in ("stimuli", "recordings"))
    else:
        stimuli = _ask(
            "Was the model trained or tuned on these stories, general pretraining aside?"
        )
        recordings = _ask("Was it trained, tuned or selected on these fMRI recordings?")
    declaration = Declaration(
        trained_on_stimuli=stimuli, trained_on_recordings=recordings, details=details
    )
    path = submission.submit(result, declaration, submissions, replace)
    typer.echo(f"Wrote {path}. Push it to your fork, then open a pull request:\n")
    typer.echo("\n".join(submission.git_commands(result, path)))


def _ask(question: str) -> bool:
    try:
        return typer.confirm(question, default=None, err=True)
    except typer.Abort:
        raise UsageError(
            "a declaration is needed: --trained-on none, stimuli, recordings or both."
        ) from None

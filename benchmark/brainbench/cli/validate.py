from pathlib import Path
from typing import Annotated

import typer


def validate(
    path: Annotated[Path, typer.Argument(help="The submissions folder, or one entry.")] = Path(
        "submissions"
    ),
) -> None:
    """Check submissions: schema, path, hashes, duplicates, and each headline against its values."""
    from brainbench.leaderboard.validation import load_entries

    typer.echo(f"Valid entries: {len(load_entries(path))}")

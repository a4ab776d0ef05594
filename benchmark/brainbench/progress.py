"""Progress bars and messages. All go to stderr, so stdout holds results alone."""

from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

Item = TypeVar("Item")


def plain_console(*, stderr: bool = False) -> Console:
    """A console that prints users' text as text, never as markup."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


_console = plain_console(stderr=True)


def say(message: str) -> None:
    _console.print(message, soft_wrap=True)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Iterate under a progress bar. Where stderr is a log file, one line stands for the bar."""
    if not _console.is_terminal:
        say(description)
        yield from items
        return
    if total is None and isinstance(items, Sized):
        total = len(items)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=_console, transient=True, redirect_stdout=False) as bar:
        yield from bar.track(items, total=total, description=description)

"""The `brainbench` command. Commands import heavy libraries only when they run."""

import atexit
import codecs
import gc
import io
import json
import sys

import typer

from brainbench import __version__
from brainbench.cli import (
    cache,
    cite,
    compare,
    data,
    evaluate,
    leaderboard,
    prefetch,
    report,
    study,
    submit,
    tune,
    validate,
    verify,
)
from brainbench.cli.options import ListCommand
from brainbench.errors import BrainbenchError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (evaluate.evaluate, prefetch.prefetch):
    app.command(cls=ListCommand)(command)
for other in (
    compare.compare,
    report.report,
    cite.cite,
    submit.submit,
    validate.validate,
    verify.verify,
):
    app.command()(other)
for name, group in (("data", data), ("tune", tune), ("study", study), ("leaderboard", leaderboard)):
    app.add_typer(group.app, name=name)
app.add_typer(cache.app, name="cache")


@app.callback(invoke_without_command=True)
def root(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    """Score any Hugging Face language model on fMRI alignment, perplexity, GLUE and CLUE."""
    if version:
        typer.echo(__version__)
        raise typer.Exit


def _as_escapes(error: UnicodeError) -> tuple[str, int]:
    """What a terminal cannot show is written as JSON would escape it, so nothing is lost."""
    assert isinstance(error, UnicodeEncodeError)
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


def main(arguments: list[str] | None = None) -> None:
    # The garbage collector would walk all of torch many times as it is imported, and once at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    codecs.register_error("json-escapes", _as_escapes)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="json-escapes")
    try:
        app(arguments, prog_name="brainbench")
    except (BrainbenchError, OSError) as error:
        sys.exit(f"error: {error}")
    except SystemExit as stop:
        if stop.code == 130:
            print("Interrupted. Run the same command again to resume.", file=sys.stderr)
        raise

"""The maintainers' files: the site's settings, and which entries they have reproduced."""

import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError

from brainbench.errors import UsageError, invalid_fields
from brainbench.results.scores import Record, Sha256

FILES = ("settings.toml", "reproduced.toml")


class SiteSettings(Record):
    """`reproduced` maps an entry's path to its file's SHA-256, so any edit voids the mark."""

    title: str = "brainbench"
    tagline: str = "How well do language models predict the brain?"
    about: list[str] = Field(default_factory=list)
    repository: Annotated[str, Field(pattern=r"^https://\S+$")] | None = None
    reproduced: dict[str, Sha256] = Field(default_factory=dict)


def read_settings(folder: Path) -> SiteSettings:
    content: dict[str, object] = {}
    try:
        for path in (folder / name for name in FILES if (folder / name).is_file()):
            content |= tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return SiteSettings.model_validate(content)
    except ValidationError as error:
        raise UsageError(f"the settings in {folder} are wrong: {invalid_fields(error)}") from error
    except ValueError as error:
        raise UsageError(f"the settings in {folder} are not valid TOML: {error}") from error

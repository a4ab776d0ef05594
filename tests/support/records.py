"""Records for leaderboard tests: the committed distilgpt2 entry under other names and scores."""

import hashlib
from pathlib import Path

import numpy as np

from brainbench.results.intervals import summarise
from brainbench.results.storage import read_result

REPOSITORY = Path(__file__).parents[2]
TEMPLATE = Path(__file__).parents[1] / "results/stored/result-v1.json"
HOSTILE = '=cmd|"<img src=x onerror=alert(1)>"&$\\input{secret}%$'


def with_dataset(result, **fields):
    return result.model_copy(
        update={"datasets": {"alice": result.datasets["alice"].model_copy(update=fields)}}
    )


def with_model(result, **fields):
    return result.model_copy(update={"model": result.model.model_copy(update=fields)})


def made_up(name, lift=0.0, template=None, **model_fields):
    """`lift` is added to the score beyond word rate, with noise of its own."""
    result = template or read_result(TEMPLATE)
    checksum = hashlib.sha256(name.encode()).hexdigest()
    alignment = result.datasets["alice"].alignment
    beyond = alignment.beyond_word_rate
    table = np.array(list(beyond.blocks.values())) + lift
    table += np.random.default_rng(int(checksum[:8], 16)).normal(0, 0.1, table.shape)
    score = summarise(
        *(dict(zip(beyond.blocks, rows, strict=True)) for rows in (table.mean(1), table))
    )
    alignment = alignment.model_copy(
        update={"beyond_word_rate": beyond.model_copy(update=dict(score))}
    )
    result = with_dataset(result, alignment=alignment, scramble=None)
    return with_model(
        result, **{"name": name, "commit": checksum[:40], "weights_hash": checksum} | model_fields
    )

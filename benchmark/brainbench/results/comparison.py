"""Paired differences between two records."""

from collections.abc import Iterator

from brainbench.errors import RecordError
from brainbench.results.intervals import difference, holm
from brainbench.results.record import DatasetResult, Result
from brainbench.results.scores import Estimate, Record


class Difference(Estimate):
    """First minus second. A region's `p_adjusted` is Holm's, over the regions of its measure."""

    dataset: str
    simulated: bool
    measure: str
    region: str | None
    first: float
    second: float
    p_adjusted: float | None


class Comparison(Record):
    first: str
    second: str
    differences: list[Difference]


def compare(first: Result, second: Result) -> Comparison:
    if first.protocol.hash != second.protocol.hash:
        raise RecordError(
            f"the records differ in protocol ({first.protocol.name} {first.protocol.hash[:8]} and "
            f"{second.protocol.name} {second.protocol.hash[:8]}). Score both models under one."
        )
    differences: list[Difference] = []
    for name, ours in first.datasets.items():
        if (theirs := second.datasets.get(name)) and ours.alignment and theirs.alignment:
            differences += _differences(name, ours, theirs)
    if not differences:
        raise RecordError("the records have alignment on no dataset in common.")
    return Comparison(first=first.model.name, second=second.model.name, differences=differences)


def _differences(name: str, first: DatasetResult, second: DatasetResult) -> Iterator[Difference]:
    if first.data_hash != second.data_hash:
        raise RecordError(
            f"the records differ in their data for {name}: other files, subjects or import "
            "settings. Score both models on the same."
        )
    if first.split_hash != second.split_hash:
        raise RecordError(
            f"the records hold out different parts of {name}, as happens when one model is tuned.\n"
            "Compare a brain-tuned model under --protocol negi2025, and a stimulus-tuned one with "
            "`brainbench study scramble-contrast`."
        )
    assert first.alignment and second.alignment
    for measure, ours, theirs in (
        ("beyond word rate", first.alignment.beyond_word_rate, second.alignment.beyond_word_rate),
        ("r", first.alignment, second.alignment),
    ):
        shared = [region for region in ours.regions if region in theirs.regions]
        pairs = [(ours, theirs), *((ours.regions[r], theirs.regions[r]) for r in shared)]
        paired = [difference(*pair) for pair in pairs]
        raw = [1.0 if found.p_value is None else found.p_value for found in paired]
        adjusted = [raw[0], *holm(raw[1:]).tolist()]
        for region, (a, b), found, p in zip([None, *shared], pairs, paired, adjusted, strict=True):
            yield Difference(
                **found.model_dump(include={"score", "interval", "p_value"}),
                dataset=name,
                simulated=first.simulated,
                measure=measure,
                region=region,
                first=a.score,
                second=b.score,
                p_adjusted=None if found.p_value is None else p,
            )

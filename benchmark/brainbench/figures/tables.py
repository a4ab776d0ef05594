"""A record as tables of text, which the terminal, the report and the site all show."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from brainbench.downstream.catalog import HUB_IDS, benchmark_average
from brainbench.figures.alignment_rows import alignment_rows, ranked_label
from brainbench.figures.wording import (
    alignment_findings,
    alignment_notes,
    change_verb,
    marked,
    p_text,
    sign_of,
    with_interval,
)
from brainbench.results.contrast import ChangeName, Contrast
from brainbench.results.downstream import DownstreamScore
from brainbench.results.intervals import holm
from brainbench.results.record import DatasetResult, ModelKind, Result
from brainbench.results.scores import Estimate

Cell = TypeVar("Cell")
CONDITION_LABELS = {
    "base": "Base",
    "base_scrambled": "Base, scrambled",
    "tuned": "Tuned",
    "tuned_scrambled": "Tuned, scrambled",
}
TRACK_LABELS = {"finetune": "fine-tuned", "probe": "probe"}
PERCENT_OF: dict[ChangeName, str] = {
    "gain": "the base model's r",
    "contrast": "the base model's r",
    "base_drop": "the r on scrambled text",
    "tuned_drop": "the r on scrambled text",
}
_SCRAMBLED_READOUTS = {
    "refit": "The readout is fitted again on scrambled text.",
    "intact": "Scrambled text is scored with the readout that was fitted on intact text.",
}


@dataclass(frozen=True)
class Table:
    """`findings` say in words what the numbers show; `notes` say how to read them.

    `bold` has cells by row and column.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    findings: Sequence[str] = ()
    bold: Collection[tuple[int, int]] = ()

    def styled(self, plain: Callable[[str], Cell], bold: Callable[[str], Cell]) -> list[list[Cell]]:
        """The rows, with each cell passed through one of these."""
        return [
            [
                (bold if (row, column) in self.bold else plain)(cell)
                for column, cell in enumerate(own)
            ]
            for row, own in enumerate(self.rows)
        ]


def result_heading(result: Result) -> str:
    protocol = result.protocol
    return f"{result.model.name}, protocol {protocol.name}, version {protocol.version}"


def dataset_title(name: str, dataset: DatasetResult) -> str:
    return marked(name, SIMULATED=dataset.simulated, subset=dataset.subset)


def result_tables(result: Result, with_regions: bool = True) -> Iterator[Table]:
    for name, dataset in result.datasets.items():
        yield from dataset_tables(name, dataset, with_regions, result.model.kind)
    yield from downstream_tables(result)


def dataset_tables(
    name: str, dataset: DatasetResult, with_regions: bool = True, kind: ModelKind | None = None
) -> Iterator[Table]:
    title = dataset_title(name, dataset)
    if dataset.contrast:
        yield from _contrast(title, dataset.contrast)
    if alignment := dataset.alignment:
        columns = (ranked_label(alignment), "Plain r")
        yield Table(
            f"{title}: alignment",
            ("", *columns),
            [
                (row.label, with_interval(row.ranked), with_interval(row.plain))
                for row in alignment_rows(dataset, kind)
            ],
            list(alignment_notes(dataset)),
            list(alignment_findings(dataset)),
        )
        if with_regions and alignment.regions:
            rows = [
                (region, with_interval(alignment.ranked.regions.get(region)), with_interval(plain))
                for region, plain in alignment.regions.items()
            ]
            yield Table(f"{title}: regions", ("Region", *columns), rows)
    if found := dataset.perplexity:
        method = "perplexity" if found.method == "causal" else "pseudo-perplexity (masked model)"
        yield Table(
            f"{title}: {method}",
            ("Text", "Bits per byte", "Nats per token", "Perplexity"),
            [
                (label, f"{v.bits_per_byte:.3f}", f"{v.nats_per_token:.3f}", f"{v.perplexity:.1f}")
                for label, v in (("Intact", found), ("Scrambled", found.scrambled))
            ],
            ["Lower is better. Only bits per byte compares across tokenizers."],
        )


def downstream_tables(result: Result) -> Iterator[Table]:
    for track, scores in result.downstream.items():
        yield _downstream(TRACK_LABELS[track], scores)


def contrast_findings(contrast: Contrast) -> list[str]:
    gain = change_verb(contrast.gain)
    cost = {1: "more than", 0: "about as much as", -1: "less than"}[sign_of(contrast)]
    if sign_of(contrast.loss_rise_difference):
        loss = "The two costs in loss differ, so word prediction is not fully controlled for"
    else:
        loss = "The two costs in loss do not differ detectably"
    return [
        f"Tuning on the stimulus {gain} alignment: {with_interval(contrast.gain, 4)}.",
        f"Scrambling costs the tuned model {cost} the base: {with_interval(contrast, 4)}.",
        f"{loss}: {with_interval(contrast.loss_rise_difference)} nats per token.",
    ]


def _contrast(title: str, contrast: Contrast) -> Iterator[Table]:
    rows = [
        (CONDITION_LABELS[name], with_interval(c.alignment), f"{c.nats_per_token:.3f}")
        for name, c in contrast.conditions.items()
    ]
    changes: dict[ChangeName, tuple[str, Estimate, Estimate]] = {
        "gain": ("Gain from tuning", contrast.gain, contrast.loss_gain),
        "base_drop": ("Scrambling costs base", contrast.base_drop, contrast.base_loss_rise),
        "tuned_drop": ("Scrambling costs tuned", contrast.tuned_drop, contrast.tuned_loss_rise),
        "contrast": ("Contrast (tuned - base)", contrast, contrast.loss_rise_difference),
    }
    rows += [
        (label, with_interval(alignment, 4), with_interval(loss))
        for label, alignment, loss in changes.values()
    ]
    units = (
        "Units: the paper's choice, significant under the tuned model, which favours that model."
        if contrast.unit_selection == "paper"
        else "Units: the dataset's scored units, chosen independently of both models."
    )
    readout = _SCRAMBLED_READOUTS[contrast.scrambled_readout]
    header, findings = ("", "r [95% interval]", "Loss, nats per token"), contrast_findings(contrast)
    yield Table(f"{title}: stimulus-tuning", header, rows, [units, readout], findings)
    if contrast.overall_percent:
        rows = [
            (label, with_interval(percent, 1), PERCENT_OF[change])
            for change, (label, *_) in changes.items()
            if (percent := contrast.overall_percent.get(change))
        ]
        yield Table(f"{title}: changes in percent", ("", "Percent", "Of"), rows)
    if contrast.regions:
        adjusted = holm([1 if r.p_value is None else r.p_value for r in contrast.regions.values()])
        by_region = [
            (
                name,
                with_interval(contrast.gain.regions[name], 4),
                with_interval(score, 4),
                p_text(p),
            )
            for (name, score), p in zip(contrast.regions.items(), adjusted, strict=True)
        ]
        yield Table(
            f"{title}: contrast by region", ("Region", "Gain", "Contrast", "p (Holm)"), by_region
        )


def _downstream(track: str, scores: Mapping[str, DownstreamScore]) -> Table:
    rows = []
    for name, score in scores.items():
        flags = {"partial data": score.partial, "not above baseline": not score.beats_baseline}
        remark = ", ".join(flag for flag, applies in flags.items() if applies)
        spread = "" if score.spread is None else f"{100 * score.spread:.1f}"
        numbers = [f"{100 * x:z.1f}" for x in (score.score, score.standard_error, score.baseline)]
        rows.append((name, score.metric, *numbers[:2], spread, numbers[2], remark))
    for benchmark in HUB_IDS:
        if (average := benchmark_average(scores, benchmark)) is not None:
            rows.append((f"{benchmark} average", "", f"{100 * average:.1f}", "", "", "", ""))
    header = ("Task", "Metric", "Score", "SE", "Seed SD", "Baseline", "")
    note = "Validation sets, in points. The baseline is the majority class, or chance."
    return Table(f"GLUE and CLUE, {track}", header, rows, [note])

"""The bilingual study as tables: the change in alignment, and Negi et al.'s Table 1."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from brainbench.downstream.catalog import LANGUAGES
from brainbench.figures.tables import TRACK_LABELS, Table
from brainbench.figures.wording import change_verb, counted, marked, with_interval
from brainbench.results.bilingual import BilingualStudy, LanguageStudy, TaskChange
from brainbench.results.intervals import summarise
from brainbench.results.scores import Score


def bilingual_tables(study: BilingualStudy) -> Iterator[Table]:
    for found in study.languages.values():
        yield from language_tables(study, found)
    yield from paper_tables(study)


def paper_tables(study: BilingualStudy) -> Iterator[Table]:
    """The two halves of Table 1: a column per task, and a vanilla and a tuned row per language."""
    for benchmark in LANGUAGES:
        by_language = {
            language: own
            for language, found in study.languages.items()
            if (own := [c for c in found.tasks if c.task.startswith(f"{benchmark}:")])
        }
        if by_language:
            yield _paper_table(study, benchmark.upper(), by_language)


def _paper_table(
    study: BilingualStudy, benchmark: str, by_language: Mapping[str, Sequence[TaskChange]]
) -> Table:
    tuned = "shuffled" if study.tuning.get("shuffled") else "ft"
    rows: list[tuple[str, ...]] = []
    bold = set()
    for language, changes in by_language.items():
        wins = [column for column, c in enumerate(changes, 1) if c.tuned >= c.vanilla]
        n_gains = sum(change.verdict == "gain" for change in changes)
        before, after = zip(*((_points(c.vanilla), _points(c.tuned)) for c in changes), strict=True)
        counts = (f"{count}/{len(changes)}" for count in (len(wins), n_gains))
        rows += [(f"vanilla-{language}", *before, "", ""), (f"{tuned}-{language}", *after, *counts)]
        bold |= {(len(rows) - 1, column) for column in wins}
    tasks = [marked(c.task.partition(":")[2], partial=c.partial) for c in changes]
    simulated = any(found.simulated for found in study.languages.values())
    notes = [
        "In points. Bold is a win as the paper counts one: at least the vanilla score, which "
        "chance alone gives about half the time. A gain has its 95% interval above zero."
    ]
    if any(change.across for own in by_language.values() for change in own):
        notes.append("On the other language's tasks, both rows are after the transfer.")
    title = f"{benchmark}, {TRACK_LABELS[study.track]}, as in the paper's Table 1"
    header = ("", *tasks, "Wins", "Gains")
    return Table(marked(title, SIMULATED=simulated), header, rows, notes, bold=bold)


def _points(score: float) -> str:
    return f"{100 * score:z.2f}"


def language_tables(study: BilingualStudy, found: LanguageStudy) -> Iterator[Table]:
    control = " on SHUFFLED BOLD" if study.tuning.get("shuffled") else ""
    title = (
        f"{found.model.name} tuned{control} on {marked(found.dataset, SIMULATED=found.simulated)}"
    )
    changes = {"the same participant": found.same_participant}
    if found.other_participants:
        changes["other participants"] = found.other_participants
    yield Table(
        f"{title}: alignment on the test story",
        ("", "r [95% interval]"),
        [
            ("Vanilla", with_interval(found.vanilla)),
            *((f"Change in {who}", with_interval(change, 4)) for who, change in changes.items()),
        ],
        [f"Tuned on: {', '.join(found.same_participant.subjects)}.", *study.notes],
        [
            f"Tuning{control} {change_verb(change)} alignment in {who}: {with_interval(change, 4)}."
            for who, change in changes.items()
        ],
    )
    if len(found.vanilla.subjects) > 1:
        rows = [
            (f"sub-{label}", *(_own_change(change, label) for change in changes.values()))
            for label in found.vanilla.subjects
        ]
        header = ("", "Tuned on this subject", "Tuned on others")
        yield Table(f"{title}: change in r by subject", header, rows)
    if not found.tasks:
        return
    rows = [
        (
            marked(change.task, partial=change.partial),
            "across" if change.across else "same",
            *(f"{100 * x:z.1f}" for x in (change.baseline, change.vanilla, change.tuned)),
            with_interval(change.gain, 1, 100),
            change.verdict,
        )
        for change in found.tasks
    ]
    verdicts = Counter(change.verdict for change in found.tasks)
    yield Table(
        f"{title}: GLUE and CLUE, {TRACK_LABELS[study.track]}",
        ("Task", "Language", "Baseline", "Vanilla", "Tuned", "Gain", ""),
        rows,
        [f"Points, over {counted(study.n_seeds, 'seed')}. A 95% interval that holds 0 is a tie."],
        [
            f"Of {counted(len(rows), 'task')}, tuning{control} gains on {verdicts['gain']}, ties "
            f"on {verdicts['tie']} and loses on {verdicts['loss']}."
        ],
    )


def _own_change(change: Score, label: str) -> str:
    if label not in change.subjects:
        return ""
    blocks = {label: change.blocks[label]} if change.blocks else None
    return with_interval(summarise({label: change.subjects[label]}, blocks), 4)

"""What a report holds: of one result, of the bilingual study, or of several results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from brainbench.data.dataset import Subject
from brainbench.figures.brain_maps import MapRow, brain_plot, map_rows
from brainbench.figures.comparison_plot import comparison_plot
from brainbench.figures.comparison_tables import (
    measure_tables,
    overview_table,
    pair_tables,
    short_labels,
)
from brainbench.figures.drawing import Plot
from brainbench.figures.group_maps import SharedSpace
from brainbench.figures.score_plots import alignment_plots
from brainbench.figures.tables import (
    Table,
    contrast_findings,
    dataset_tables,
    dataset_title,
    downstream_tables,
    result_tables,
)
from brainbench.figures.wording import marked
from brainbench.reports.map_files import Geometry
from brainbench.reports.pages import provenance, study_provenance
from brainbench.results.bilingual import BilingualStudy
from brainbench.results.comparison import Comparison
from brainbench.results.maps import PLAIN_MAP, RANKED_MAP, Maps, subject_maps
from brainbench.results.record import Result
from brainbench.studies.bilingual.figures import bilingual_plots
from brainbench.studies.bilingual.tables import language_tables, paper_tables
from brainbench.studies.scramble_contrast.figures import contrast_plots

_NO_GROUP_MAP = "There is no group map, since the subjects are not known to share a space."


@dataclass
class Section:
    """The first table stands above the plots. `images` are saved under their keys.

    `about` names the record behind the tables, where the report has several. A study's report
    leads with the `findings`.
    """

    title: str
    tables: list[Table]
    plots: list[Plot] = field(default_factory=list)
    simulated: bool = False
    notes: list[str] = field(default_factory=list)
    images: dict[str, Any] = field(default_factory=dict)
    about: str | None = None
    findings: Sequence[str] = ()

    def add_group_maps(
        self, space: SharedSpace, name: str, what: str, unit: str, maps: Mapping[str, Maps]
    ) -> None:
        """`maps` has, for each row's title, the subjects' maps."""
        means = {title: space.average(own) for title, own in maps.items()}
        self.plots.append(space.plot(name, what, means, unit))
        for number, mean in enumerate(means.values(), 1):
            self.images[f"{name}-{number}" if len(means) > 1 else name] = mean.placed(mean.mean)


def result_sections(result: Result, geometry: Geometry) -> Iterator[Section]:
    for name, dataset in result.datasets.items():
        subjects, kind = geometry[name], result.model.kind
        tables = list(dataset_tables(name, dataset, kind=kind))
        section = Section(dataset_title(name, dataset), tables, simulated=dataset.simulated)
        if dataset.contrast:
            section.findings = contrast_findings(dataset.contrast)
            section.plots += contrast_plots(name, dataset.contrast, result.maps, subjects)
        section.plots += alignment_plots(dataset, kind)
        measure, unit = _mapped_measure(name, [result])
        if own := subject_maps(result.maps, name, measure):
            if space := SharedSpace.of(subjects):
                section.add_group_maps(space, "group", "Alignment", unit, {result.model.name: own})
            elif len(subjects) > 1:
                section.notes.append(_NO_GROUP_MAP)
            rows = map_rows(result.maps, name, PLAIN_MAP, subjects)
            section.plots.append(brain_plot("maps", "Every unit's held-out r.", rows, "plain r"))
        yield section
    yield Section("", [*downstream_tables(result), provenance(result)])


def study_sections(study: BilingualStudy, geometry: Geometry) -> Iterator[Section]:
    for found in study.languages.values():
        tables = list(language_tables(study, found))
        yield Section(
            marked(found.dataset, SIMULATED=found.simulated),
            tables,
            list(bilingual_plots(found, study.maps, geometry[found.dataset])),
            found.simulated,
            findings=[finding for table in tables for finding in table.findings],
        )
    yield Section("", [*paper_tables(study), study_provenance(study)])


def comparison_sections(
    comparison: Comparison, results: Mapping[str, Result], geometries: Mapping[str, Geometry]
) -> Iterator[Section]:
    yield Section(
        "",
        [overview_table(comparison), *pair_tables(comparison), *measure_tables(comparison)],
        [comparison_plot(comparison)],
        all(score.simulated for score in comparison.scores),
    )
    short = short_labels(comparison.models)
    for name in dict.fromkeys(score.dataset for score in comparison.scores):
        paired = [score.model for score in comparison.scores if score.dataset == name]
        if labels := [m for m in paired if subject_maps(results[m].maps, name, PLAIN_MAP)]:
            mapped = {short[label]: results[label] for label in labels}
            yield _compared_maps(name, mapped, geometries[labels[0]][name])


def record_sections(results: Mapping[str, Result]) -> Iterator[Section]:
    for label, result in results.items():
        tables = [*result_tables(result, with_regions=False), provenance(result)]
        yield Section(label, tables, about=label)


def _compared_maps(
    name: str, results: Mapping[str, Result], subjects: Mapping[str, Subject]
) -> Section:
    measure, unit = _mapped_measure(name, list(results.values()))
    maps = {label: subject_maps(result.maps, name, measure) for label, result in results.items()}
    first, *others = results
    dataset = results[first].datasets[name]
    section = Section(dataset_title(name, dataset), [], simulated=dataset.simulated)
    differences = {}
    for other in others:
        if results[other].datasets[name].split_hash == dataset.split_hash:
            differences[f"{first} minus {other}"] = {
                label: values - maps[other][label] for label, values in maps[first].items()
            }
        else:
            section.notes.append(
                f"There is no map of {first} minus {other}: their maps rest on different text."
            )
    change = f"Difference in {unit}"
    if space := SharedSpace.of(subjects):
        section.add_group_maps(space, "group", "Alignment", unit, maps)
        if differences:
            section.add_group_maps(space, "difference", "Paired differences", change, differences)
    elif differences:
        title, own = next(iter(differences.items()))
        rows = [MapRow(f"sub-{s}", values, subjects.get(s)) for s, values in own.items()]
        caption = f"{title}, unit by unit, without a threshold."
        section.plots.append(brain_plot("difference", caption, rows, change))
        if len(own) > 1:
            section.notes.append(_NO_GROUP_MAP)
    return section


def _mapped_measure(name: str, results: Sequence[Result]) -> tuple[str, str]:
    """The measure to map, and its unit. Version 1 has maps of plain r alone."""
    if all(subject_maps(result.maps, name, RANKED_MAP) for result in results):
        return RANKED_MAP, "r beyond low-level"
    return PLAIN_MAP, "plain r"

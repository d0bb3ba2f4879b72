"""`inspect --html`: one page that needs no other file and runs no script."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from importlib import resources
from itertools import chain, groupby, islice, zip_longest
from typing import Any, NamedTuple

import jinja2

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import CODES, MODEL_CODES, Finding
from tfrec_cli.core.text import human_size, plural, printable, some_of
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.ops.inspect import charts, episodetext
from tfrec_cli.ops.inspect.stats import DatasetStats
from tfrec_cli.ops.inspect.strips import episode_card
from tfrec_cli.ops.inspect.tally import (
    MOST_EXAMPLES,
    OBJECTS,
    RECORDS,
    ClassTally,
    Exhibit,
    PageTally,
)
from tfrec_cli.ops.inspect.thumbnails import css_colour, pictures_of

_MOST_CLASSES = 2000
_MOST_STREAM_ROWS, _MOST_TEXT_STREAMS = 200, 12
_EXAMPLES, _MOST_OF_A_CLASS, _BESIDE_A_SUSPECT = 120, 8, 3
_LARGEST_SIDE, _SMALLEST_SIDE = 560, 128
_FULL_SIZE_PICTURES = 60  # more are made smaller, so that they take about as many bytes
_NAMED_CLASS = re.compile(r'the (?:class|label) (?:(-?\d+)|"(.*?)") ')
_NAMED_BOXES = re.compile(r"box(?:es)? (\d+)(?: and (\d+))? ")


class Case(NamedTuple):
    """One finding, with the records that show it."""

    found: Finding
    exhibits: list[Exhibit]
    classes: dict[str, list[Exhibit]]  # examples of the given and the suggested one, by a heading


class FindingGroup(NamedTuple):
    """The findings of one code and severity."""

    code: str
    severity: str
    meaning: str
    total: int
    cases: list[Case]


class ClassCard(NamedTuple):
    """A class as the page shows it."""

    name: str
    colour: str | None
    by_split: Counter[str]
    examples: list[Exhibit]


class ClassSection(NamedTuple):
    """The classes of the records, of their objects, or of their masks' pixels."""

    unit: str
    cards: list[ClassCard]
    classes: int
    totals: Counter[str]  # by split
    largest: dict[str, int]  # by split


def render_page(summary: Any, collected: DatasetStats) -> bytes:
    tally, spec, splits = collected.tally, collected.spec, list(summary.splits)
    assert tally
    groups = list(_finding_groups(collected, is_sample=summary.sampled))
    sections = [_section(unit, own, splits) for unit, own in tally.classes.items() if own]
    shown = sorted(collected.episodes.shown, key=lambda one: one.exhibit)
    cards = [episode_card(one, spec, summary.episodes["instructions"]) for one in shown]
    cards = [card for card in cards if card.strips or card.curves]
    frames = [one for card in cards for strip in card.strips.values() for one in strip]
    has_examples = tally.classes[RECORDS] or cards
    gallery = [] if has_examples else _gallery(tally, splits, is_alone=not sections)
    cases = [case for group in groups for case in group.cases]
    evidence = [one for case in cases for one in case.exhibits]
    beside = (one for case in cases for own in case.classes.values() for one in own)
    examples = [one for section in sections for card in section.cards for one in card.examples]
    sides = _sides(examples) | _sides(frames) | _sides(evidence + gallery)
    sides = sides | dict.fromkeys(beside, _SMALLEST_SIDE) if spec.images else {}
    features = summary.features | summary.feature_lists
    page = _template().render(
        summary=summary,
        groups=groups,
        model_codes=MODEL_CODES,
        sections=sections,
        cards=cards,
        episodes=summary.episodes and _episode_figures(summary, collected),
        gallery=gallery if spec.images else [],
        pictures=pictures_of(sides, collected.records, spec),
        unused_classes=_unused_classes(spec, tally),
        dots=charts.size_dots(collected.sizes),
        object_charts=list(charts.object_charts(tally)),
        feature_charts=list(charts.feature_charts(tally)),
        features=sorted(features.items(), key=lambda item: -item[1]["share"]),
    )
    return page.encode()


def _episode_figures(summary: Any, collected: DatasetStats) -> dict[str, Any]:
    episodes = collected.episodes
    rows = list(episodetext.stream_rows(summary.episodes["streams"], _MOST_STREAM_ROWS))
    return {
        "steps": episodetext.steps_text(summary.episodes),
        "chart": charts.steps_chart(episodes.step_counts()) if episodes.lengths else None,
        "texts": list(summary.episodes["instructions"].items())[:_MOST_TEXT_STREAMS],
        "header": episodetext.STREAM_HEADER,
        "rows": rows,
        "caveats": list(episodetext.stream_caveats(summary, rows)),
    }


def _template() -> jinja2.Template:
    def as_text(value: object) -> object:
        return printable(value) if type(value) is str else value

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(
            lambda name: (resources.files(__package__) / name).read_text("utf-8")
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "size": human_size,
        "plural": plural,
        "commas": "{:,}".format,
        "basename": storage.name_of,
        "figure": episodetext.figure_text,
        "distinct": episodetext.distinct_text,
        "tensor_type": episodetext.tensor_type,
    }
    return environment.get_template("page.html.jinja")


def _finding_groups(collected: DatasetStats, *, is_sample: bool) -> Iterator[FindingGroup]:
    listed = [found for found in collected.findings.listed() if found.path]
    doubted = {(one.path, one.record) for one in listed if one.score is not None}
    for (code, severity), own in groupby(listed, lambda found: (found.code, found.severity)):
        if is_sample and code == "unseen-class":  # it may be in the rest of the training set
            continue
        cases = [
            Case(_brief(one), _evidence(one, collected.spec), _classes_of(one, collected, doubted))
            for one in own
        ]
        meaning, total = CODES[code][1].replace("`", ""), collected.findings.counts[code, severity]
        yield FindingGroup(code, severity, meaning, total, cases)


def _classes_of(
    found: Finding, collected: DatasetStats, doubted: set[tuple[str, int | None]]
) -> dict[str, list[Exhibit]]:
    assert collected.tally
    classes = collected.tally.classes[RECORDS if found.object_index is None else OBJECTS]
    shown = {}
    for heading, name in (("given", found.given), ("suggested", found.suggested)):
        if name is not None and name in classes:
            best = classes[name].examples.best(MOST_EXAMPLES)
            sound = (one._replace(is_small=True) for one in best if one[:2] not in doubted)
            shown[f"{heading}: {name}"] = list(islice(sound, _BESIDE_A_SUSPECT))
    return shown


def _brief(found: Finding) -> Finding:
    """With the names of files in place of their paths."""
    message = found.message
    if found.twin:
        other = found.twin["path"]
        message = message.replace(f" of {other}", f" of {storage.name_of(other)}")
    return found._replace(path=storage.name_of(found.path), message=message)


def _evidence(found: Finding, spec: RecordSpec) -> list[Exhibit]:
    if found.record is None:
        return []
    own = Exhibit(found.path, found.record)
    if found.twin:
        return [own, Exhibit(found.twin["path"], found.twin["record"])]
    if found.object_index is not None:
        return [own._replace(boxes=(found.object_index,), is_close_up=True)]
    if named := _NAMED_BOXES.match(found.message):
        return [own._replace(boxes=tuple(map(int, filter(None, named.groups()))))]
    if named := _NAMED_CLASS.match(found.message):
        return [own._replace(label=int(named[1]) if named[1] else named[2])]
    for number, image in enumerate(spec.images[1:], 1):
        if found.message.startswith(f'"{image.key}"'):
            return [own, own._replace(image=number)]
    return [own]


def _section(unit: str, classes: dict[str, ClassTally], splits: list[str]) -> ClassSection:
    ranked = sorted(classes.items(), key=lambda item: (-item[1].by_split.total(), item[0]))
    each = min(max(_EXAMPLES // len(classes), 1), _MOST_OF_A_CLASS)
    each = 2 ** int(math.log2(each))  # so that rows are full
    cards = [
        ClassCard(
            name,
            None if one.label is None else css_colour(one.label),
            one.by_split,
            one.examples.best(each),
        )
        for name, one in ranked[:_MOST_CLASSES]
    ]
    counts = {split: [one.by_split[split] for _, one in ranked] for split in splits}
    totals = Counter({split: sum(own) for split, own in counts.items() if any(own)})
    largest = {split: max(counts[split]) for split in totals}
    return ClassSection(unit, cards, len(classes), totals, largest)


def _gallery(tally: PageTally, splits: list[str], *, is_alone: bool) -> list[Exhibit]:
    """Each split takes its turn."""
    lists = [tally.records[split].best(MOST_EXAMPLES) for split in splits]
    turns = (one for turn in zip_longest(*lists) for one in turn if one)
    return list(islice(turns, MOST_EXAMPLES if is_alone else MOST_EXAMPLES // 2))


def _sides(exhibits: list[Exhibit]) -> dict[Exhibit, int]:
    scale = min(math.sqrt(_FULL_SIZE_PICTURES / max(len(exhibits), 1)), 1)
    return dict.fromkeys(exhibits, max(round(_LARGEST_SIDE * scale), _SMALLEST_SIDE))


def _unused_classes(spec: RecordSpec, tally: PageTally) -> str:
    used = [(name, one.label) for own in tally.classes.values() for name, one in own.items()]
    seen = set(chain(*used))
    unused = [name for number, name in spec.class_names.items() if not {number, name} & seen]
    return some_of(unused, 30) if used else ""

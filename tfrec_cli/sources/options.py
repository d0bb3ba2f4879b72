"""The options that say how to read a source, as given and as parsed."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.sample import MASK, OBJECT_MASKS, POLYGONS, Field
from tfrec_cli.dataset.recipe import MaskRecipe
from tfrec_cli.meaning.overrides import Kinds, parse_kinds
from tfrec_cli.schemas.keys import SCHEMAS
from tfrec_cli.sources import SOURCE_KINDS
from tfrec_cli.sources.files.locate import is_mask_name
from tfrec_cli.sources.layouts.patterns import Pattern, Patterns, parse_patterns, spelled
from tfrec_cli.storage.textfiles import checked_encoding

BySplit = values.Paths | Mapping[str, values.Path]


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """The options of `convert` that are about its sources, as the user gives them."""

    from_: str | None = None
    match: Patterns = ()
    exclude: str | Iterable[str] = ()
    split_list: BySplit = ()
    images: BySplit = ()
    masks: BySplit = ()
    mask_name: str | None = None
    mask_colors: values.Path | None = None
    mask_edges: str | None = None
    scale_masks: bool = False
    map_mask: str | Iterable[str] | Mapping[str | int, str | int] = ()
    labels: BySplit = ()
    label_regex: str | None = None
    columns: str | Iterable[str] = ()
    image_column: str | Iterable[str] | None = None
    file_column: str | Iterable[str] = ()
    pair: str | Iterable[str] | Mapping[str, values.Path] = ()
    files: str | Iterable[str] = ()
    label_column: str | None = None
    mask_column: str | None = None
    split_column: str | None = None
    multi_label: str | None = None
    box_format: str | None = None
    box_units: str | None = None
    text_encoding: str | None = None
    shape: str | Sequence[int] | None = None
    channels_first: bool | None = None
    instance_masks: bool = False
    polygons: bool = False
    keypoints: bool = False
    fps: float | None = None
    frames: int | None = None
    unannotated: str | None = None
    classes: values.Path | None = None
    schema: str | None = None
    image_key: str | None = None
    mask_key: str | None = None
    label_key: str | None = None
    kinds: Kinds = None
    source_dtype: str | None = None
    join: values.Paths | None = None
    on: str | None = None


class PathsBySplit(list[tuple[str | None, str]]):
    """Paths, each for one split or for all."""

    @classmethod
    def of(cls, given: BySplit) -> "PathsBySplit":
        """Read `PATH` and `SPLIT=PATH` items. A file that really has such a name wins."""
        if isinstance(given, Mapping):
            return cls(
                (values.split_name(s), storage.normal(values.path(p))) for s, p in given.items()
            )
        pairs = cls()
        for text in values.paths(given):
            named = re.fullmatch(r"(\w[\w.-]*)=(.+)", text)
            if named and not (storage.is_file(text) or storage.is_dir(text)):
                pairs.append((values.split_name(named[1]), storage.normal(values.path(named[2]))))
            else:
                pairs.append((None, storage.normal(text)))
        return pairs

    @property
    def paths(self) -> list[str]:
        return [path for _, path in self]

    def for_split(self, split: str) -> str | None:
        paths = dict(self)
        return paths.get(split) or paths.get(None)


class SourceSettings(NamedTuple):
    """SourceOptions, parsed and checked."""

    from_: str | None
    match: dict[str, list[Pattern]]  # the patterns that find the samples
    companions: dict[str, list[Pattern]]  # the other patterns, by name
    exclude: list[Pattern]
    split_list: PathsBySplit
    images: PathsBySplit
    masks: PathsBySplit
    mask_name: str | None  # the stem of a mask, with {stem} for its image's
    mask_colors: str | None
    mask_edges: str | None
    scale_masks: bool
    map_mask: dict[str, str]
    labels: PathsBySplit
    label_regex: Pattern | None
    columns: list[str]
    image_column: list[str]  # the first is the sample's image
    file_column: list[str]
    pair: dict[str, str]  # the folder of each further image, by its name
    files: list[Pattern]
    label_column: str | None
    mask_column: str | None
    split_column: str | None
    multi_label: str | None
    box_format: str | None
    box_units: str | None
    text_encoding: str | None
    shape: tuple[int, int, int] | None
    channels_first: bool | None
    instance_masks: bool
    polygons: bool
    keypoints: bool
    fps: float | None
    frames: int | None
    unannotated: str | None
    schema: str | None
    classes: str | None
    image_key: str | None
    mask_key: str | None
    label_key: str | None
    kinds: dict[str, str]
    source_dtype: str | None
    join: list[str]
    on: str | None
    inherited: frozenset[str]  # options of a dataset that grows; they apply if the kind takes them
    earlier_masks: MaskRecipe = MaskRecipe()  # of that dataset
    inferred: Mapping[str, list[str]] = {}  # options that one source's layout has decided

    def is_in_files(self, path: str) -> bool:
        return any(pattern.fields_of(path) is not None for pattern in self.files)

    @property
    def has_companions(self) -> bool:
        return bool(self.masks or self.companions)

    @property
    def companion_folders(self) -> list[str]:
        return [*self.masks.paths, *self.pair.values()]

    @property
    def asks_for_outlines(self) -> bool:
        return self.instance_masks or self.polygons

    @property
    def may_paint_masks(self) -> bool:
        """Whether the schema needs class masks, and no option gives files of them."""
        needs_masks = self.schema and MASK in SCHEMAS[self.schema].needs
        return bool(needs_masks) and not (self.masks or MASK.name in self.companions)

    @property
    def outline_fields(self) -> list[Field]:
        """Those that get the outlines of objects. If there are none, outlines are only counted."""
        if self.may_paint_masks:
            return [OBJECT_MASKS]
        return [OBJECT_MASKS] * self.instance_masks + [POLYGONS] * self.polygons

    @property
    def match_texts(self) -> list[str]:
        both = self.match | self.companions
        return [spelled(name, one.text) for name, own in both.items() for one in own]

    def excluding(self, patterns: Iterable[str]) -> dict[str, list[str]]:
        """The options of a way that leaves out more files."""
        return {"exclude": [*(one.text for one in self.exclude), *patterns]}

    def with_inferred(self, found: Mapping[str, list[str]]) -> "SourceSettings":
        match, companions = parse_patterns(found.get("match", self.match_texts))
        lists = PathsBySplit((None, path) for path in found.get("split_list", ()))
        return self._replace(
            match=match, companions=companions, split_list=lists or self.split_list, inferred=found
        )

    def flag(self, option: str) -> str:
        """A given option as it is typed."""
        is_negated = getattr(self, option) is False
        return "--channels-last" if is_negated else "--" + option.replace("_", "-")

    def is_given(self, option: str) -> bool:
        value = None if option in self.inherited else getattr(self, option)
        return value is not None if option == "channels_first" else bool(value)

    @classmethod
    def of(
        cls, options: SourceOptions, inherited: frozenset[str] = frozenset()
    ) -> "SourceSettings":
        if options.on is not None and not options.join:
            raise UsageError("--on names the key of --join, which is not given")
        values.at_least("--frames", options.frames, 1)
        dtype = options.source_dtype
        match, companions = parse_patterns(options.match)
        if options.masks and "mask" in companions:
            raise UsageError("give the masks with --masks or with --match mask=, not both")
        return cls(
            match=match,
            companions=companions,
            exclude=list(map(Pattern.of, _each_once("--exclude", options.exclude))),
            scale_masks=options.scale_masks,
            split_list=PathsBySplit.of(options.split_list),
            mask_edges=options.mask_edges and values.choice("--mask-edges", options.mask_edges),
            image_key=options.image_key,
            mask_key=options.mask_key,
            label_key=options.label_key,
            kinds=parse_kinds(options.kinds),
            source_dtype=dtype and values.choice("--source-dtype", dtype, values.DTYPES),
            join=list(dict.fromkeys(values.paths(options.join or ()))),
            on=options.on,
            inherited=inherited,
            from_=options.from_ and values.choice("--from", options.from_, SOURCE_KINDS),
            images=_one_for_each_split("--images", options.images),
            masks=_one_for_each_split("--masks", options.masks),
            mask_name=None if options.mask_name is None else _mask_name(options.mask_name),
            mask_colors=values.path(options.mask_colors) if options.mask_colors else None,
            map_mask=values.mask_changes(options.map_mask),
            labels=_one_for_each_split("--labels", options.labels),
            label_regex=Pattern.of_label_regex(options.label_regex)
            if options.label_regex
            else None,
            columns=values.names(options.columns),
            image_column=_each_once("--image-column", options.image_column or ()),
            file_column=_each_once("--file-column", options.file_column),
            pair={
                name: storage.normal(values.path(folder))
                for name, folder in values.assignments("--pair", options.pair).items()
            },
            files=list(map(Pattern.of_glob, _each_once("--files", options.files))),
            label_column=options.label_column,
            mask_column=options.mask_column,
            split_column=options.split_column,
            multi_label=options.multi_label,
            channels_first=options.channels_first,
            classes=values.path(options.classes) if options.classes else None,
            box_format=options.box_format and values.choice("--box-format", options.box_format),
            box_units=options.box_units and values.choice("--box-units", options.box_units),
            text_encoding=options.text_encoding and checked_encoding(options.text_encoding),
            shape=values.image_shape(options.shape) if options.shape else None,
            instance_masks=options.instance_masks,
            polygons=options.polygons,
            keypoints=options.keypoints,
            fps=values.frame_rate(options.fps),
            frames=options.frames,
            unannotated=options.unannotated and values.choice("--unannotated", options.unannotated),
            schema=options.schema and values.choice("--schema", options.schema),
        )


def _mask_name(template: str) -> str:
    if not re.fullmatch(r"[^{}/]*\{stem\}[^{}/]*", template):
        raise UsageError(f"--mask-name: expected a name such as '{{stem}}_L', not \"{template}\"")
    return storage.stem_of(template) if is_mask_name(template) else template


def _each_once(option: str, given: str | Iterable[str]) -> list[str]:
    words = list(filter(None, [given] if isinstance(given, str) else given))
    if twice := [word for word in words if words.count(word) > 1]:
        raise UsageError(f'{option}: "{twice[0]}" is given twice')
    return words


def _one_for_each_split(option: str, given: BySplit) -> PathsBySplit:
    paths = PathsBySplit(dict.fromkeys(PathsBySplit.of(given)))
    for split, path in paths:
        if path != (last := dict(paths)[split]):
            raise UsageError(
                f"{option} is given twice for {split or 'all splits'} ({path} and {last}); "
                "give one for each split, as SPLIT=PATH"
            )
    return paths

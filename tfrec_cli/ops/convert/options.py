"""All of `convert`'s options, as given and as parsed. Each layer declares and parses its own."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, NamedTuple, cast

from tfrec_cli.core import values
from tfrec_cli.core.errors import UsageError
from tfrec_cli.images.recipe import ImageOptions, Recipe
from tfrec_cli.ops.select.options import Selection
from tfrec_cli.ops.split.options import SplitOptions, Splitting
from tfrec_cli.pipeline.output import Output, OutputOptions
from tfrec_cli.pipeline.scheduler import ErrorPolicy
from tfrec_cli.schemas.layout import KeyChanges, LayoutOptions
from tfrec_cli.sources.classchanges import ClassChanges, ClassOptions
from tfrec_cli.sources.options import BySplit, PathsBySplit, SourceOptions, SourceSettings

GivenRows = Iterable[Mapping[str, Any]]  # `run` wraps them as a path


@dataclass(frozen=True)
class ConvertOptions(
    SourceOptions, ClassOptions, ImageOptions, LayoutOptions, SplitOptions, OutputOptions
):
    """The options of `convert`, as the user gives them."""

    source: BySplit | GivenRows | Mapping[str, GivenRows]
    out: values.Path
    _: KW_ONLY
    append: bool = False
    with_dropped: bool = False
    namesakes: str | None = None
    shuffle: bool | None = None
    limit: int | None = None
    on_error: str | None = None
    max_errors: int | None = None
    max_record_size: str | int = values.MAX_RECORD_SIZE
    tfds: bool = False
    dry_run: bool = False
    workers: int | None = None


DEFAULTS = {option.name: option.default for option in fields(ConvertOptions)}


class ParsedOptions(NamedTuple):
    """ConvertOptions, parsed and checked before any source is listed, which can take minutes."""

    source: PathsBySplit
    output: Output
    policy: ErrorPolicy
    key_changes: KeyChanges
    recipe: Recipe
    reading: SourceSettings
    max_record_size: int
    seed: int
    shuffle: bool | None  # None shuffles, unless the source is records that only need changing
    limit: int | None
    copies: int
    class_changes: ClassChanges
    selection: Selection
    splitting: Splitting
    tfds: bool
    inherited: frozenset[str]  # the options that a dataset which grows has given
    is_trial: bool = False  # its records are only used for choosing, and are never written

    @property
    def inputs(self) -> list[str]:
        """The files and folders that the options name as input."""
        return [
            *self.source.paths,
            *self.reading.labels.paths,
            *filter(None, [self.reading.classes]),
            *self.side_inputs,
        ]

    @property
    def side_inputs(self) -> list[str]:
        """Files that may lie in a source's folder, and are no part of it."""
        return [
            *filter(None, [*self.reading.join, self.reading.mask_colors]),
            *self.selection.inputs,
        ]

    @property
    def needing_a_schema(self) -> list[str]:
        """The options given that cannot be applied to records under their own keys."""
        given = {
            "--tile": self.recipe.tiling,
            "--min-box": self.recipe.min_box,
            "--min-visible": self.recipe.min_visible,
        }
        return [flag for flag, value in given.items() if value]

    def without_changes(self) -> "ParsedOptions":
        """The options that store each sample as plainly as can be, for choosing among them."""
        recipe = Recipe.of(ImageOptions(check="structure", max_pixels=self.recipe.max_pixels))
        recipe = recipe._replace(apply_exif=self.recipe.apply_exif, mat_key=self.recipe.mat_key)
        plain = self._replace(recipe=recipe, key_changes=KeyChanges(), copies=1, is_trial=True)
        return plain._replace(class_changes=ClassChanges(admits_all=True))

    @classmethod
    def of(
        cls, options: ConvertOptions, inherited: frozenset[str] = frozenset()
    ) -> "ParsedOptions":
        values.at_least("--limit", options.limit, 1)
        if (options.with_dropped or options.namesakes) and not options.append:
            raise UsageError("--with-dropped and --namesakes would have no effect without --append")
        if options.per_class and options.append:
            raise UsageError(
                "--per-class cannot count the records that --append adds to; use shard"
            )
        splitting = Splitting.of(options)
        return cls(
            source=PathsBySplit.of(cast("BySplit", options.source)),
            output=Output.of(options.out, options, list(splitting.shares)),
            policy=ErrorPolicy(options.on_error, options.max_errors),
            key_changes=KeyChanges.of(options),
            recipe=Recipe.of(options),
            reading=SourceSettings.of(options, inherited),
            max_record_size=values.byte_size("--max-record-size", options.max_record_size),
            seed=options.seed,
            shuffle=options.shuffle,
            limit=options.limit,
            copies=options.copies,
            class_changes=ClassChanges.of(options),
            selection=Selection.of(options, splits_groups=splitting.keeps_groups),
            splitting=splitting,
            tfds=options.tfds,
            inherited=inherited,
        )

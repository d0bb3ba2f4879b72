"""All of `convert`'s options, as given and as parsed. Each layer declares and parses its own."""

from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

from tfrec_cli.core import values
from tfrec_cli.core.errors import UsageError
from tfrec_cli.images.recipe import ImageOptions, Recipe
from tfrec_cli.pipeline.output import Output, OutputOptions
from tfrec_cli.pipeline.scheduler import ErrorPolicy
from tfrec_cli.schemas.layout import KeyChanges, LayoutOptions
from tfrec_cli.sources.options import BySplit, PathsBySplit, SourceOptions, SourceSettings


@dataclass(frozen=True)
class ConvertOptions(SourceOptions, ImageOptions, LayoutOptions, OutputOptions):
    """The options of `convert`, as the user gives them."""

    source: BySplit
    out: values.Path
    _: KW_ONLY
    shuffle: bool = True
    limit: int | None = None
    on_error: str | None = None
    max_errors: int | None = None
    max_record_size: str | int = values.MAX_RECORD_SIZE
    tfds: bool = False
    dry_run: bool = False
    workers: int | None = None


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
    shuffle: bool
    limit: int | None
    copies: int

    @property
    def inputs(self) -> list[str]:
        """The files and folders that the options name as input."""
        return [
            *self.source.paths,
            *self.reading.labels.paths,
            *filter(None, [self.reading.classes]),
        ]

    @classmethod
    def of(cls, options: ConvertOptions) -> "ParsedOptions":
        values.at_least("--limit", options.limit, 1)
        parsed = cls(
            source=PathsBySplit.of(options.source),
            output=Output.of(options.out, options),
            policy=ErrorPolicy(options.on_error, options.max_errors),
            key_changes=KeyChanges.of(options),
            recipe=Recipe.of(options),
            reading=SourceSettings.of(options),
            max_record_size=values.byte_size("--max-record-size", options.max_record_size),
            seed=options.seed,
            shuffle=options.shuffle,
            limit=options.limit,
            copies=options.copies,
        )
        if options.tfds and parsed.output.place.file:
            raise UsageError("--tfds: TFDS loads a folder; give a folder as OUT")
        return parsed

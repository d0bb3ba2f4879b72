"""All of `convert`'s options. Each layer declares its own, and sees only those."""

from dataclasses import KW_ONLY, dataclass

from tfrec_cli.core import values
from tfrec_cli.images.recipe import ImageOptions
from tfrec_cli.pipeline.output import OutputOptions
from tfrec_cli.schemas.layout import LayoutOptions
from tfrec_cli.sources.source import BySplit, SourceOptions


@dataclass(frozen=True)
class ConvertOptions(SourceOptions, ImageOptions, LayoutOptions, OutputOptions):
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

"""Images, tables, arrays or annotations to records."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from tfrec_cli import values
from tfrec_cli.dataset import tfds
from tfrec_cli.dataset.manifest import Manifest
from tfrec_cli.errors import UsageError
from tfrec_cli.images.boxes import check_convention
from tfrec_cli.images.recipe import ImageOptions, make_recipe
from tfrec_cli.listener import Listener
from tfrec_cli.ops.conversion import Conversion, SamplingOptions, plan_conversion
from tfrec_cli.ops.written import Written, fingerprint, recorded_options, summary_of
from tfrec_cli.pipeline.commit import Destination
from tfrec_cli.pipeline.errorpolicy import ErrorPolicy
from tfrec_cli.pipeline.executor import make_executor
from tfrec_cli.pipeline.output import Job, Output, OutputOptions, write_dataset
from tfrec_cli.pipeline.plan import Report
from tfrec_cli.schemas.layout import Layout, LayoutOptions
from tfrec_cli.sources.reading import read_sources
from tfrec_cli.sources.source import BySplit, SourceOptions, make_sources

_BOXES_ENOUGH_TO_JUDGE = 1000


@dataclass(frozen=True)
class ConvertOptions(SourceOptions, ImageOptions, LayoutOptions, SamplingOptions, OutputOptions):
    source: BySplit
    out: values.Path
    on_error: str | None = field(default=None, kw_only=True)
    max_errors: int | None = field(default=None, kw_only=True)
    tfds: bool = field(default=False, kw_only=True)
    dry_run: bool = field(default=False, kw_only=True)
    workers: int | None = field(default=None, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class Converted(Written):
    kind: str
    schema: str
    skipped: int  # bad samples
    unannotated: int  # images without annotation, kept or left out
    dry_run: bool = False  # if so, `shards` and `bytes` are estimates
    missing: list[str] = field(default_factory=list)  # in a dry run: what cannot be stored


def run(options: ConvertOptions, listener: Listener) -> Converted:
    output = Output.of(options.out, options)
    policy = ErrorPolicy(options.on_error, options.max_errors)
    layout = Layout.of(options)
    make_recipe(options, from_arrays=bool(options.dtype) and not options.encoding)  # fail early
    if options.tfds and output.place.file:
        raise UsageError("--tfds: TFDS loads a folder; give a folder as OUT")
    destination = Destination(output.place, overwrite=options.overwrite)
    sources = make_sources(
        options.source, options, [] if output.place.file else [output.place.folder]
    )
    if not options.dry_run:
        destination.refuse_if_finished()

    with make_executor(options.executor, options.workers) as executor:
        kind, catalog = read_sources(sources, listener)
        conversion = plan_conversion(
            options, options, options, layout, kind, catalog, output, options.seed, listener
        )
        draft = replace(conversion.draft, options=recorded_options(options))
        if options.tfds:
            tfds.refuse_unreadable(
                (feed.split for feed in conversion.feeds), output.template, draft
            )
        if not options.dry_run:
            policy.admit(catalog.problems)
        shards, estimate = conversion.plan_shards(output, executor, listener)
        output.shard_names([plan.feed.split for plan in shards])
        found: dict[str, Any] = {
            "kind": kind,
            "schema": str(draft.schema),
            "unannotated": catalog.unannotated,
        }
        if options.dry_run:
            missing = [str(problem) for problem in catalog.problems if problem.is_error]
            splits = {feed.split: len(feed) for feed in conversion.feeds}
            summary = summary_of(draft, output.place) | found
            summary |= {"missing": missing, "dry_run": True}
            summary |= {
                "records": sum(splits.values()),
                "splits": splits,
                "shards": len(shards),
                "bytes": estimate,
            }
            return Converted(**summary, skipped=len(missing), notes=listener.notes)

        watcher = _Watcher(conversion, output, listener, with_tfds=options.tfds)
        identity = fingerprint(
            draft,
            [(f.split, f.pool.fingerprint(), f.encoder.fingerprint()) for f in conversion.feeds],
        )
        job = Job(shards, identity, draft, catalog.problems, policy, watcher.watch, watcher.finish)
        with destination.claimed(), executor:
            manifest = destination.already_holds(identity) or write_dataset(
                job, output, destination, executor, listener
            )
    summary = summary_of(manifest, output.place) | found
    return Converted(**summary, skipped=manifest.problems.get("skipped", 0), notes=listener.notes)


class _Watcher:
    """Gathers what only the workers can see: the pictures' shapes, and how the boxes fit them."""

    def __init__(
        self, conversion: Conversion, output: Output, listener: Listener, *, with_tfds: bool
    ) -> None:
        self._recipe = conversion.feeds[0].encoder.recipe
        self._output, self._listener, self._with_tfds = output, listener, with_tfds
        self._tally: Counter[str] = Counter()
        self._sides: list[set[Any]] = [set(), set(), set(), set()]

    def watch(self, report: Report) -> None:
        self._tally += report.tally
        for shape in report.shapes:
            for seen, side in zip(self._sides, shape, strict=True):
                seen.add(side)
        if self._tally["boxes"] >= _BOXES_ENOUGH_TO_JUDGE:
            check_convention(self._tally, self._recipe.box_format)

    def finish(self, manifest: Manifest) -> tuple[Manifest, dict[str, bytes]]:
        check_convention(self._tally, self._recipe.box_format)
        height, width, channels, form = (
            min(seen) if len(seen) == 1 else None for seen in self._sides
        )
        recipe, features = (
            self._recipe,
            {key: dict(spec) for key, spec in manifest.features.items()},
        )
        is_raw = recipe.encoding == "raw"
        for spec in features.values():
            if spec["role"] == "image":
                spec["shape"] = [height, width, channels]
                spec |= (
                    {"dtype": form} if is_raw else {"dtype": "uint8", "encoding": form or "mixed"}
                )
            elif spec["role"] == "mask":
                spec |= {
                    "shape": [height, width],
                    "dtype": recipe.mask_dtype or self._png_mask_dtype(),
                }
        roles = {spec["role"] for spec in features.values()}
        if (
            is_raw
            and "image" in roles
            and None in (height, width)
            and not {"height", "width"} <= roles
        ):
            self._listener.note(
                "the raw pictures differ in size and --only leaves out height or width, "
                "so readers must guess"
            )
        manifest = replace(manifest, features=features)
        return manifest, tfds.tfds_files(manifest, self._output.template) if self._with_tfds else {}

    def _png_mask_dtype(self) -> str | None:
        seen = [dtype for dtype in ("uint8", "uint16") if self._tally[f"{dtype} masks"]]
        return seen[0] if len(seen) == 1 else None

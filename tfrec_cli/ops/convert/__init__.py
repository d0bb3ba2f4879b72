"""`convert`: turning images, tables, arrays or annotations into records."""

from dataclasses import dataclass, field, replace
from itertools import chain

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.text import by_count
from tfrec_cli.dataset import tfds
from tfrec_cli.dataset.classfiles import class_sidecars
from tfrec_cli.dataset.manifest import Manifest
from tfrec_cli.ops.convert.design import RecordDesign
from tfrec_cli.ops.convert.effects import refuse_idle_options
from tfrec_cli.ops.convert.options import ConvertOptions, ParsedOptions
from tfrec_cli.ops.convert.plan import make_feeds, plan_all_shards
from tfrec_cli.pipeline.commit import Destination
from tfrec_cli.pipeline.executors import make_executor
from tfrec_cli.pipeline.output import Job, write_dataset
from tfrec_cli.pipeline.result import WriteResult, fingerprint, recorded_options, summary_of
from tfrec_cli.pipeline.scheduler import MOST_LISTED, missing_files_advice
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.reading import make_sources, read_sources

__all__ = ["ConvertOptions", "ConvertResult", "run"]


@dataclass(frozen=True, kw_only=True)
class ConvertResult(WriteResult):
    """What `convert` wrote, or in a dry run, would write."""

    kind: str
    schema: str
    skipped: int  # bad samples
    unannotated: int  # images without annotation, kept or left out
    dry_run: bool = False  # if so, `shards` and `bytes` are estimates
    missing: list[str] = field(default_factory=list)  # in a dry run: what cannot be stored


def run(options: ConvertOptions, listener: Listener) -> ConvertResult:
    parsed = ParsedOptions.of(options)
    output, policy = parsed.output, parsed.policy
    destination = Destination(output.place, overwrite=options.overwrite)
    own_files = map(output.place.path, destination.old_files())
    sources = make_sources(parsed.source, parsed.reading, str(output.place), own_files, listener)
    if not options.dry_run:
        destination.refuse_if_taken()

    with make_executor(options.executor, options.workers) as executor:
        kind, catalog = read_sources(sources, listener)
        if not catalog.splits:
            raise _no_samples(kind, catalog)
        design = RecordDesign(parsed, catalog, listener)
        refuse_idle_options(options, parsed, catalog, design.settings.recipe)
        if not (feeds := make_feeds(parsed, catalog, design, listener)):
            raise _no_samples(kind, catalog)
        draft = Manifest(
            compression=output.compression,
            schema=design.schema_name,
            classes=design.class_map.classes,
            features=design.features,
            options=recorded_options(options),
        )
        if options.tfds:
            tfds.refuse_unreadable((feed.split for feed in feeds), output.template, draft)
        if not options.dry_run:
            policy.admit(catalog.problems)
            inputs = chain(parsed.inputs, *(source.name_files for source in sources))
            destination.protect(inputs, class_sidecars(draft, output.place))
        shards, estimate = plan_all_shards(feeds, output, executor, listener)
        output.shard_names([plan.feed.split for plan in shards])

        def result(manifest: Manifest) -> ConvertResult:
            return ConvertResult(
                **summary_of(manifest, output.place),
                kind=kind,
                schema=design.schema_name,
                skipped=manifest.problems.get("skipped", 0),
                unannotated=catalog.unannotated,
                notes=listener.notes,
            )

        if options.dry_run:
            missing = [str(problem) for problem in catalog.problems if problem.is_error]
            splits = {feed.split: len(feed) for feed in feeds}
            planned = replace(
                result(draft), records=sum(splits.values()), splits=splits, shards=len(shards)
            )
            planned = replace(planned, not_stored=by_count(listener.not_stored))
            return replace(
                planned, bytes=estimate, dry_run=True, missing=missing, skipped=len(missing)
            )

        def finish(manifest: Manifest) -> tuple[Manifest, dict[str, bytes]]:
            manifest = replace(manifest, features=design.completed_features())
            return manifest, tfds.tfds_files(manifest, output.template) if options.tfds else {}

        identity = fingerprint(draft, [feed.fingerprint() for feed in feeds])
        job = Job(shards, identity, draft, catalog.problems, policy, design.watch, finish)
        with destination.claimed(), executor:  # the workers stop before the lock is let go
            finished = destination.already_holds(identity)
            return result(finished or write_dataset(job, output, destination, executor, listener))


def _no_samples(kind: str, catalog: Catalog) -> TfrecError:
    message = (
        f"the source, read as {kind}, gives no samples{missing_files_advice(catalog.problems)}"
    )
    return TfrecError(message, [str(problem) for problem in catalog.problems[:MOST_LISTED]])

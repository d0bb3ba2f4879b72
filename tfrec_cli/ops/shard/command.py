"""Split, merge, filter, shuffle, recompress or salvage records. Payloads are never changed."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, cast

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Finding, Listener, Problem
from tfrec_cli.core.errors import Damage, TfrecError
from tfrec_cli.core.hashes import Hashes
from tfrec_cli.core.text import plural
from tfrec_cli.dataset.classfiles import classes_of, refuse_mixed_classes
from tfrec_cli.dataset.finder import DatasetOptions, ShardSet, missing_shards, open_dataset
from tfrec_cli.dataset.history import StepSource
from tfrec_cli.dataset.manifest import Manifest
from tfrec_cli.dataset.recipe import DatasetRecipe
from tfrec_cli.dataset.samplehashes import Section, sections_of
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.dataset.spans import OffsetIndex
from tfrec_cli.dataset.tfds.description import refuse_other_names
from tfrec_cli.meaning.overrides import Overrides, parse_kinds
from tfrec_cli.ops.derived import new_sections, omit_indexes, refuse_nameless_variants
from tfrec_cli.ops.select.options import Selection
from tfrec_cli.ops.shard.buckets import BucketFeed, BucketPlan, plan_sorting, sort_into_runs
from tfrec_cli.ops.shard.fetch import copied_to_disk, hold_in_cluster
from tfrec_cli.ops.shard.inorder import SpanFeed
from tfrec_cli.ops.shard.salvaged import salvage_shard
from tfrec_cli.ops.split.options import SplitOptions, Splitting, with_folds_as_shares
from tfrec_cli.ops.steps import planned_step, with_listing
from tfrec_cli.ops.tfdsfolder import TfdsFolder, shared_description
from tfrec_cli.pipeline.commit import Destination
from tfrec_cli.pipeline.executors.base import Executor
from tfrec_cli.pipeline.executors.running import make_executor, run_all
from tfrec_cli.pipeline.output import Job, Output, OutputOptions, write_dataset
from tfrec_cli.pipeline.plan import PIECE_BYTES, ShardPlan, plan_shards
from tfrec_cli.pipeline.result import WriteResult, fingerprint, recorded_options, summary_of
from tfrec_cli.pipeline.scan import index_shards
from tfrec_cli.pipeline.scheduler import ErrorPolicy
from tfrec_cli.pipeline.staging import Staging
from tfrec_cli.storage.versions import FileTally, InputVersions

if TYPE_CHECKING:
    from tfrec_cli.pipeline.executors.ray import RayExecutor

_PROBLEMS_NOTED = 10


@dataclass(frozen=True)
class ShardOptions(DatasetOptions, OutputOptions, SplitOptions, Overrides):
    """The options of `shard`."""

    out: values.Path
    shuffle: bool = field(default=False, kw_only=True)
    salvage: bool = field(default=False, kw_only=True)


def run(options: ShardOptions, listener: Listener) -> WriteResult:
    step = planned_step("shard", options, list(map(StepSource, values.paths(options.dataset))))
    splitting = Splitting.of(options := with_folds_as_shares(options))
    output = Output.of(options.out, options, list(splitting.shares))
    selection = Selection.of(options, splits_groups=splitting.keeps_groups)
    if not splitting:
        selection.refuse_idle(options)
    destination = Destination(output.place, overwrite=options.overwrite)
    destination.expect(step)
    destination.refuse_if_taken()
    with (
        open_dataset(options, listener) as dataset,
        make_executor(options.executor, options.workers) as executor,
    ):
        _check_output(dataset, output, destination, selection)
        executor.require_shared(shard.file.path for shard in dataset.shards)
        described, recorded = _description(dataset, listener), recorded_options(options)
        omit_indexes(dataset, output, listener)
        draft = replace(
            described,
            compression=output.compression,
            options=recorded,
            kinds=described.kinds | parse_kinds(options.kinds),
            recipe=described.recipe.then(DatasetRecipe(splits=DatasetRecipe.of(recorded).splits)),
        )
        tfds, description = (
            TfdsFolder(output, [dataset], listener, None),
            shared_description([dataset]),
        )
        tfds.check(description, draft, {*splitting.shares, *(one.split for one in dataset.shards)})
        files = [(shard.file, shard.split) for shard in dataset.shards]
        identity = fingerprint(
            (draft, description), files, selection, dataset.findings, listener.not_stored
        )
        listed = [(shard.name, FileTally([shard.file])) for shard in dataset.shards]
        step = with_listing(step, identity, listed, [dataset])
        if done := destination.result_of(step):
            summary = summary_of(done, output.place)
            return WriteResult(**summary, up_to_date=True, notes=listener.notes)
        versions, inputs = InputVersions(), sections_of(dataset)
        for shard in dataset.shards:
            versions.add(shard.file)

        def finish(manifest: Manifest) -> tuple[Manifest, dict[str, bytes]]:
            versions.refuse_if_changed()
            return manifest, tfds.files(description, manifest)

        def write() -> Manifest:
            scratch = Staging(output.place.staging).scratch
            if executor.is_local:
                scratch = held.enter_context(copied_to_disk(dataset, scratch, executor, listener))
            else:
                hold_in_cluster(dataset, cast("RayExecutor", executor), listener)
            planner = _Planner(
                options, output, selection, splitting, executor, listener, identity, scratch
            )
            shards, policy = planner.plan(dataset), ErrorPolicy(has_option=False)
            sections = partial(new_sections, inputs, planner.removed)
            job = Job(
                shards,
                step,
                draft,
                sections,
                planner.problems,
                policy,
                finish,
                more_problems=planner.dropped,
            )
            return write_dataset(job, output, destination, executor, listener)

        try:
            # The workers stop before their files go, and before the lock is let go.
            with destination.claimed(), contextlib.ExitStack() as held, executor:
                manifest = destination.already_holds(identity) or write()
        except Damage as damage:
            raise TfrecError(f"{damage}; --salvage keeps the records that are intact") from damage
    return WriteResult(**summary_of(manifest, output.place), notes=listener.notes)


def _check_output(
    dataset: ShardSet, output: Output, destination: Destination, selection: Selection
) -> None:
    destination.protect([*(shard.source_path for shard in dataset.shards), *selection.inputs])
    if output.place.file and not selection.conditions:  # this refuses several splits
        output.shard_names([shard.split for shard in dataset.shards])


def _description(dataset: ShardSet, listener: Listener) -> Manifest:
    """What the inputs' manifests agree on goes into the new one."""
    refuse_mixed_classes(dataset)
    refuse_other_names(list(dataset.tfds_folders.values()), bool)
    details: dict[str, object] = {}
    for key, spec in (pair for one in dataset.manifests for pair in one.features.items()):
        if spec.details and details.setdefault(key, spec.details) != spec.details:
            raise TfrecError(
                f'the inputs differ in the {" or ".join(spec.details)} of "{key}"; '
                "tfrec convert merges them"
            )
    classes, features = classes_of(dataset), dataset.features
    if not classes and any(manifest.classes for manifest in dataset.manifests):
        listener.note("not all inputs have a class map, so the new manifest has none")
    schema = dataset.manifests[0].schema if features else None
    return Manifest(
        schema=schema,
        classes=classes,
        features=features,
        kinds=dataset.kinds,
        recipe=dataset.recipe,
        history=dataset.history,
    )


def _may_clash(dataset: ShardSet) -> bool:
    """Manifests vouch for one dataset, and for several with a class map and no image ids."""
    if not dataset.is_listed:
        return True
    has_ids = any(spec.role == "source_id" for spec in dataset.features.values())
    is_described = all(one.classes for one in dataset.manifests) and dataset.features
    return len(dataset.manifests) > 1 and (has_ids or not is_described)


class _Planner:
    """Counts the input's records, sorts them if need be, and cuts them into shards."""

    def __init__(
        self,
        options: ShardOptions,
        output: Output,
        selection: Selection,
        splitting: Splitting,
        executor: Executor,
        listener: Listener,
        origin: str,
        scratch: str,
    ) -> None:
        self.problems: list[Problem] = []
        self.dropped: Iterable[Problem] = ()
        self.removed: list[Section] = []
        self._selection, self._splitting = selection, splitting
        self._options, self._output, self._executor = options, output, executor
        self._listener, self._origin = listener, origin
        self._scratch = scratch

    def plan(self, dataset: ShardSet) -> list[ShardPlan]:
        shards = self._salvaged(dataset.shards) if self._options.salvage else dataset.shards
        spacing = max(min(PIECE_BYTES, self._output.sharding.size // 16), 1)
        if self._needs_only_counts(shards):
            counted = list(map(OffsetIndex.by_manifest, shards))
        else:
            counted = index_shards(shards, self._executor, self._listener, spacing)
        dataset, dealt = replace(dataset, shards=shards), None
        if (self._selection or self._splitting) and any(index.records for index in counted):
            counted, dealt = self._chosen(dataset, counted)
        differences = [index.difference for index in counted if index.difference]
        self._admit(missing_shards(dataset, self._options.splits) + differences)
        if not any(index.records for index in counted):
            raise TfrecError(
                f"{dataset.name}: there are no records",
                list(map(str, self.problems[:_PROBLEMS_NOTED])),
            )
        if _may_clash(dataset):
            from tfrec_cli.ops.shard.clashes import refuse_clashes

            refuse_clashes(dataset, counted, self._options, self._executor, self._listener)
        by_split: dict[str, list[OffsetIndex]] = {}
        for index in dealt or counted:
            if index.records:
                by_split.setdefault(index.shard.split, []).append(index)
        return [plan for pair in by_split.items() for plan in self._plan_split(*pair)]

    def _needs_only_counts(self, shards: list[Shard]) -> bool:
        """Whether a reading of remote shards can be spared, as sorting will check the manifest."""
        return (
            self._options.shuffle
            and not (self._selection or self._splitting or self._options.salvage)
            and all(storage.is_url(shard.file.path) and not shard.open_copy for shard in shards)
            and all(shard.entry and not shard.difference(shard.entry.records) for shard in shards)
            and all(map(Shard.is_uncompressed, shards))
        )

    def _chosen(
        self, dataset: ShardSet, counted: list[OffsetIndex]
    ) -> tuple[list[OffsetIndex], list[OffsetIndex]]:
        """The files with the records that are kept, and the same under their new splits."""
        from tfrec_cli.ops.select.perclass import capped_files
        from tfrec_cli.ops.select.stored import choose, rules_for
        from tfrec_cli.ops.shard.dealing import dealt_files

        options, listener = self._options, self._listener
        rules = rules_for(dataset, self._selection, options, listener, self._splitting)
        rules = rules._replace(hashes_payloads=bool(self._selection))
        splits = dict.fromkeys(index.shard.split for index in counted if index.records)
        divided = self._splitting.split_to_divide(splits, listener)
        screen, chosen = choose(rules, dataset, options, counted, self._executor, listener, divided)
        screen.refuse_if_empty(dataset.name)
        screen.account(listener)
        self.dropped = screen.problems()
        self.removed = [Section("", "dropped", Hashes.empty()._replace(record=screen.removed()))]
        dealt = chosen
        if divided and 1 in screen.flags_of(divided):
            if not self._splitting.groupings:
                refuse_nameless_variants(dataset, rules.spec)
            dealt = dealt_files(chosen, divided, screen, rules, self._executor, listener)
        if self._selection.per_class:
            dealt = capped_files(dealt, rules.spec, self._selection, self._executor, listener)
            listener.omit("unselected records", screen.kept - sum(one.records for one in dealt))
        return chosen, dealt

    def _admit(self, differences: list[Finding]) -> None:
        """A new manifest would vouch for records that the old one shows to be lost or changed."""
        if differences and not self._options.salvage:
            raise TfrecError(
                f"{differences[-1]}; --salvage goes on with the records that are there",
                list(map(str, differences[:-1][:_PROBLEMS_NOTED])),
            )
        self.problems += (Problem("lost", one.code, one.path, one.message) for one in differences)
        for difference in differences[:_PROBLEMS_NOTED]:
            self._listener.note_once(str(difference))

    def _salvaged(self, shards: list[Shard]) -> list[Shard]:
        self._listener.begin("salvaging", sum(shard.file.size for shard in shards), "B")
        items = [
            (shard, storage.join(self._scratch, f"salvaged-{n}")) for n, shard in enumerate(shards)
        ]
        results = run_all(
            self._executor, salvage_shard, items, lambda item: item[0].name, self._listener.advance
        )
        self.problems = [problem for _, problems in results for problem in problems]
        for problem in self.problems[:_PROBLEMS_NOTED]:
            self._listener.note(str(problem))
        if more := len(self.problems[_PROBLEMS_NOTED:]):
            self._listener.note(f"and {plural(more, 'more such place')}")
        return [shard for shard, _ in results]

    def _plan_split(self, split: str, files: list[OffsetIndex]) -> list[ShardPlan]:
        output, options = self._output, self._options
        in_order = SpanFeed(split, files, self._origin)
        count = output.sharding.shard_count(in_order.size)
        running_bytes = None if options.shuffle or output.sharding.shards else in_order
        # A compressed file cannot be entered in the middle, so it goes through buckets too.
        if not options.shuffle and all(file.compression == "none" for file in files):
            return plan_shards(in_order, count, running_bytes)
        is_remote = storage.is_url(self._scratch)
        buckets = BucketPlan.of(
            files, count, options.seed, shuffle=options.shuffle, is_remote=is_remote
        )
        self._listener.begin(f"sorting {split}", len(in_order), "records")
        tasks = plan_sorting(split, files, buckets, self._scratch, self._origin)
        sorted_runs = run_all(
            self._executor,
            sort_into_runs,
            tasks,
            lambda task: task.spans[0].shard.name,
            self._listener.advance,
        )
        feed = BucketFeed(split, [one for some in sorted_runs for one in some], self._origin)
        return plan_shards(feed, output.sharding.shard_count(feed.size), running_bytes)

"""One conversion: it lists the sources and designs the records, and then writes them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.causes import lines_by_cause
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError, Way
from tfrec_cli.core.hashes import Hashes
from tfrec_cli.core.text import by_count, some_of
from tfrec_cli.dataset.classfiles import class_sidecars
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.history import Step, joined_histories
from tfrec_cli.dataset.manifest import Manifest
from tfrec_cli.dataset.samplehashes import Section
from tfrec_cli.dataset.tfds.description import TfdsDescription, refuse_other_names
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.ops.convert.access import Claim, JobAccess
from tfrec_cli.ops.convert.carried import carried_by_source
from tfrec_cli.ops.convert.design import Design, SchemaDesign, refuse_partial_lists
from tfrec_cli.ops.convert.effects import refuse_idle_options
from tfrec_cli.ops.convert.feeds import (
    Choice,
    Members,
    capped_members,
    choose_by_class,
    make_feeds,
    plan_all_shards,
    split_members,
)
from tfrec_cli.ops.convert.options import ConvertOptions, ParsedOptions
from tfrec_cli.ops.convert.recording import listed_step, recipe_of
from tfrec_cli.ops.convert.unchanged import refuse_changed_files
from tfrec_cli.ops.convert.work import SampleFeed
from tfrec_cli.ops.derived import new_sections, omit_indexes, refuse_nameless_variants
from tfrec_cli.ops.tfdsfolder import TfdsFolder
from tfrec_cli.pipeline.executors.base import Executor
from tfrec_cli.pipeline.output import Job, NothingWritten, write_dataset
from tfrec_cli.pipeline.result import WriteResult, recorded_options, summary_of
from tfrec_cli.pipeline.scheduler import missing_files_advice
from tfrec_cli.schemas.keys import RLDS
from tfrec_cli.sources.check.beside import ways_to_a_folder, ways_to_the_images
from tfrec_cli.sources.files.archives import Archives
from tfrec_cli.sources.formats.table.rows import rows_by_split
from tfrec_cli.sources.reading import make_sources, read_sources

if TYPE_CHECKING:  # it needs NumPy
    from tfrec_cli.ops.split.deal import Earlier


@dataclass(frozen=True, kw_only=True)
class ConvertResult(WriteResult):
    """What `convert` wrote, or in a dry run, would write."""

    kind: str
    schema: str | None  # None for records that keep a layout of their own
    skipped: int  # bad samples
    unannotated: int  # images without annotation, kept or left out
    added: int  # with `append`, `records` is of the whole dataset
    already_there: int
    dry_run: bool = False  # if so, `shards` and `bytes` are estimates
    missing: list[str] = field(default_factory=list)  # in a dry run: what cannot be stored


class Setting(NamedTuple):
    """What a run is given."""

    options: ConvertOptions
    step: Step
    claim: Claim
    executor: Executor
    listener: Listener


class ConvertRun:
    """It writes a new dataset. `--append` overrides the methods that are public."""

    earlier: Manifest | None = None  # the dataset that grows
    taken_ids: Set[int] = frozenset()  # of its images
    already_there = 0

    def __init__(self, setting: Setting, parsed: ParsedOptions) -> None:
        self._options, step, self._claim, self._executor, self._listener = setting
        self._parsed, self._destination = parsed, self._claim.destination
        self._list_sources()
        if not self._catalog.splits:
            raise self._no_samples()
        self.fit_to_sources()
        self._design = self._settled_design()
        self._tfds = self._settled_sidecars()
        self._step = listed_step(
            step, self._parsed, self._sources, self._catalog, self._design, self._listener
        )

    def _list_sources(self) -> None:
        parsed, listener, place = self._parsed, self._listener, self._destination.place
        folders = *parsed.reading.images.paths, *parsed.reading.companion_folders
        self._executor.require_shared((*parsed.source.paths, *folders))
        rows, appends = rows_by_split(self._options.source), self._options.append
        access = JobAccess(
            parsed, self._claim, self._executor, listener, appends=appends, rows=rows
        )
        self._versions = access.versions
        paths, reading = Archives(parsed.reading, access, listener).opened(parsed.source)
        self._parsed = parsed = parsed._replace(source=paths, reading=reading)
        own_files = [*map(place.path, self._destination.old_files()), *parsed.side_inputs]
        self._sources = make_sources(paths, reading, str(place), own_files, listener, access)
        if not self._options.dry_run:
            self._destination.refuse_if_taken()
        classes = (
            [*self.earlier.classes, *self.earlier.recipe.classes.changes] if self.earlier else []
        )
        self._kind, self._catalog = read_sources(self._sources, listener, self.taken_ids, classes)

    def _settled_sidecars(self) -> TfdsFolder:
        parsed, design = self._parsed, self._design
        inputs, changes = [one.dataset for one in self._catalog.stored.values()], design.key_changes
        for dataset in inputs:
            omit_indexes(dataset, parsed.output, self._listener)
        described = [own for one in inputs for own in one.tfds_folders.values()]
        refuse_other_names(described, lambda key: changes.keeps(changes.renames.get(key, key)))
        is_rlds = self._catalog.own_schema == RLDS
        asked_by = "--tfds" if parsed.tfds else f"--schema {RLDS}" if is_rlds else None
        folder = TfdsFolder(parsed.output, self.models(inputs), self._listener, asked_by)
        folder.give_up([design.why_undescribed])
        return folder

    def models(self, inputs: list[ShardSet]) -> list[ShardSet]:
        """The datasets after which OUT gets TFDS's files, if they have them."""
        return inputs

    def description(self, of_new_records: TfdsDescription | None) -> TfdsDescription | None:
        """What TFDS's files say of all records, where the manifest has no features."""
        return of_new_records

    def fit_to_sources(self) -> None:
        """Change the options that depend on what the sources turn out to be."""

    def _settled_design(self) -> Design:
        parsed, catalog, listener = self._parsed, self._catalog, self._listener
        if catalog.join and catalog.stored and (parsed.recipe.steps or parsed.reading.kinds):
            from tfrec_cli.ops.convert.trial import resolve_joined

            overrides = Overrides(kinds=parsed.reading.kinds, max_pixels=parsed.recipe.max_pixels)
            resolve_joined(catalog, overrides)
        design = self._make_design(parsed, listener)
        if parsed.key_changes.only or parsed.key_changes.without:
            refuse_partial_lists(design.features)
        refuse_idle_options(self._options, parsed, catalog, encoder := design.encoder)
        carried = carried_by_source(
            parsed, catalog, encoder.settings.recipe, self._plain_design, self._executor, listener
        )
        design.encoder = encoder._replace(settings=encoder.settings._replace(carried=carried))
        return design

    def _make_design(self, parsed: ParsedOptions, listener: Listener) -> Design:
        catalog = self._catalog
        if catalog.own_schema == RLDS:
            from tfrec_cli.ops.convert.episodes import EpisodeDesign

            return EpisodeDesign(parsed, catalog, self.earlier, listener)
        own = {None, *(_schema_of_steps(one.form.spec) for one in catalog.stored.values())}
        if catalog.has_only_records and parsed.reading.schema in own:
            from tfrec_cli.ops.convert.ownkeys import OwnKeysDesign, have_one_layout, own_schema

            if options := self._parsed.needing_a_schema:
                schema = own_schema(catalog.stored.values(), options[0])
                parsed = parsed._replace(reading=parsed.reading._replace(schema=schema))
                return SchemaDesign(parsed, catalog, self.earlier, listener)
            if have_one_layout(catalog.stored.values()):
                return OwnKeysDesign(parsed, catalog, self.earlier, listener)
            bare = [one.path for one in catalog.labels.sources if one.ids and not one.is_named]
            if len(bare) > 1 and not parsed.reading.classes:
                raise TfrecError(
                    f"{some_of(bare)} have different layouts and class ids without names, which "
                    "need not mean the same; if they do, --classes FILE names them"
                )
            listener.note("the sources have different layouts, so all are laid out anew")
        return SchemaDesign(parsed, catalog, self.earlier, listener)

    def _plain_design(self) -> Design:
        return self._make_design(self._parsed.without_changes(), Listener())

    def run(self) -> ConvertResult:
        if done := self._destination.result_of(self._step):
            self.already_there = done.history[-1].samples * bool(self.earlier)
            return self._up_to_date(done)
        parsed, catalog, listener = self._parsed, self._catalog, self._listener
        output, earlier, draft = parsed.output, self.earlier or Manifest(), self.draft()
        choice = self._choose()
        placed = self.place(choice)
        if parsed.selection.per_class:
            placed = capped_members(placed, parsed, catalog, self._design.class_map, listener)
        feeds = make_feeds(parsed, catalog, self._design.encoder, placed, listener)
        self._tfds.check(
            self.description(self._design.description), draft, (one.split for one in feeds)
        )
        if not self._options.dry_run:
            parsed.policy.admit(catalog.problems, self._ways_to_the_images())
            inputs = chain(parsed.inputs, *(source.name_files for source in self._sources))
            self._destination.protect(inputs, class_sidecars(draft, output.place))
        if not (feeds or self.has_news(choice)):
            return self.without_records(NothingWritten(catalog.problems, were_tried=False), choice)
        shards, estimate = plan_all_shards(
            feeds, output, self._executor, listener, dry_run=self._options.dry_run
        )
        output.shard_names([one.split for one in earlier.shards] + [p.feed.split for p in shards])
        if self._options.dry_run:
            return self._dry_run_result(draft, feeds, len(shards), estimate)

        sections, dropped = partial(self.sections, choice), chain.from_iterable(choice.dropped)
        samples = self.already_there + sum(len(one) // one.encoder.copies for one in feeds)
        job = Job(
            shards,
            replace(self._step, samples=samples),
            draft,
            sections,
            catalog.problems,
            parsed.policy,
            finish=self._finish,
            watch=self._design.watch,
            more_problems=dropped,
            earlier=earlier,
        )
        self._claim.take()
        destination = self._destination
        try:
            finished = not self.earlier and destination.already_holds(self._step.fingerprint)
            manifest = finished or write_dataset(job, output, destination, self._executor, listener)
        except NothingWritten as nothing:
            return self.without_records(nothing, choice)
        return self._result(manifest)

    def draft(self) -> Manifest:
        design = self._design
        return Manifest(
            compression=self._parsed.output.compression,
            schema=design.schema_name,
            classes=design.classes,
            features=design.features,
            kinds=design.kinds,
            options=recorded_options(self._options),
            recipe=recipe_of(self._options, self._catalog, design),
            history=self._input_history,
        )

    def split_to_divide(self) -> str | None:
        return self._parsed.splitting.split_to_divide(self._catalog.splits, self._listener)

    def _choose(self) -> Choice:
        parsed, catalog, listener = self._parsed, self._catalog, self._listener
        divided = self.split_to_divide()
        choice = choose_by_class(catalog, self._design.class_map, listener)
        if not any(choice.members.values()):
            raise self._no_samples()
        choice.divided = divided
        if parsed.selection._replace(per_class=0) or parsed.splitting.groupings:
            from tfrec_cli.ops.convert.choose import select

            # Of records, a new dataset counts all that it lacks as dropped.
            hashes = bool(self.earlier) or not catalog.has_only_records
            plain = self._plain_design()
            select(choice, parsed, catalog, plain, self._executor, listener, hashes_left_out=hashes)
        return choice

    def place(self, choice: Choice) -> dict[str, Members]:
        """The samples that go into each split."""
        return split_members(choice, self._deal(choice))

    def _deal(self, choice: Choice, earlier: "Earlier | None" = None) -> dict[str, bytes]:
        if not ((split := choice.divided) and choice.members[split]):
            return {}
        from tfrec_cli.ops.convert.sampletraits import traits_of_samples
        from tfrec_cli.ops.split.deal import deal

        for number, stored in self._catalog.stored.items():
            if number in self._catalog.sources_of[split] and not self._parsed.splitting.groupings:
                refuse_nameless_variants(stored.dataset, stored.form.spec)
        feed = self._feed_of((split, choice.members[split]))
        traits = partial(traits_of_samples, feed, self._executor, self._listener)
        return deal(self._parsed.splitting, choice.lots, traits, self._listener, earlier)

    def _feed_of(self, members: Members) -> SampleFeed:
        """One record for each, to look at before any is written."""
        (split, numbers), encoder = members, self._design.encoder._replace(copies=1)
        return SampleFeed(split, self._catalog.splits[split].samples, numbers, encoder)

    @property
    def _input_history(self) -> list[Step]:
        return joined_histories(one.dataset.history for one in self._catalog.stored.values())

    @property
    def _input_sections(self) -> list[Section]:
        return [section for one in self._catalog.stored.values() for section in one.sections]

    def sections(self, choice: Choice, written: Mapping[str, Hashes]) -> list[Section]:
        return new_sections(self._input_sections, choice.left_out, written)

    def has_news(self, choice: Choice) -> bool:
        """Whether there is something to record, although no sample is left."""
        return False

    def without_records(self, nothing: NothingWritten, choice: Choice) -> ConvertResult:
        raise nothing

    def final_features(self, manifest: Manifest) -> dict[str, FeatureSpec]:
        return self._design.completed_features()

    def _finish(self, manifest: Manifest) -> tuple[Manifest, dict[str, bytes]]:
        self._versions.refuse_if_changed()
        if self._catalog.loose_file:
            splits = (one.samples for one in self._catalog.splits.values())
            refuse_changed_files(
                splits, self._executor, is_remote=storage.is_url(self._catalog.loose_file)
            )
        try:
            features = self.final_features(manifest)
            description = self.description(self._design.completed_description())
        except TfrecError:
            self._destination.staging.remove_stale(())  # a rerun would end the same way
            raise
        manifest = replace(manifest, features=features)
        return manifest, self._tfds.files(description, manifest)

    def _up_to_date(self, manifest: Manifest) -> ConvertResult:
        self._claim.clear()
        return replace(self._result(manifest), added=0, up_to_date=True)

    def _result(self, manifest: Manifest) -> ConvertResult:
        earlier = self.earlier or Manifest()
        problems = dict(Counter(manifest.problems) - Counter(earlier.problems))  # of this run alone
        not_stored = dict(Counter(manifest.not_stored) - Counter(earlier.not_stored))
        own = replace(manifest, problems=problems, not_stored=not_stored)
        return ConvertResult(
            **summary_of(own, self._parsed.output.place),
            kind=self._kind,
            schema=self._design.schema_name,
            skipped=problems.get("skipped", 0),
            unannotated=self._catalog.unannotated,
            added=sum(manifest.splits.values()) - sum(earlier.splits.values()),
            already_there=self.already_there,
            notes=self._listener.notes,
        )

    def _dry_run_result(
        self, draft: Manifest, feeds: list[SampleFeed], shards: int, size: int
    ) -> ConvertResult:
        missing = [str(problem) for problem in self._catalog.problems if problem.is_error]
        before = self._result(draft)
        added = Counter({feed.split: round(len(feed) * feed.records_each) for feed in feeds})
        if self._parsed.recipe.tiling:
            self._listener.note("the number of tiles is estimated from a few images")
        return replace(
            before,
            records=before.records + added.total(),
            added=added.total(),
            splits=dict(Counter(before.splits) + added),
            shards=before.shards + shards,
            bytes=before.bytes + size,
            not_stored=by_count(self._listener.not_stored),
            dry_run=True,
            missing=missing,
            skipped=len(missing),
        )

    def _no_samples(self) -> TfrecError:
        problems = self._catalog.problems
        if self._listener.not_stored["unselected records"]:
            return TfrecError("no sample is of a class that is kept, so nothing is written")
        message = (
            f"the source, read as {self._kind}, gives no samples{missing_files_advice(problems)}"
        )
        return TfrecError(message, lines_by_cause(problems), list(self._ways_to_the_images()))

    def _ways_to_the_images(self) -> Iterator[Way]:
        problems, (first, *others) = self._catalog.problems, self._sources
        yield from ways_to_a_folder(first, problems)
        is_lost = not self._catalog.splits or any(one.code == "missing-file" for one in problems)
        if is_lost and not others:
            yield from ways_to_the_images(first, problems)


def _schema_of_steps(spec: RecordSpec) -> str | None:
    """Episodes and clips are never laid out anew, so their own schema asks for nothing."""
    is_clip = any(one.in_sequence for one in spec.images)
    return RLDS if spec.has_steps else "video" if is_clip else None

"""A conversion that adds its records to a finished dataset."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain

from tfrec_cli.core.diagnostics import RANKED_CODES
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.hashes import Hashes
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.hashtable import HashTable, appended
from tfrec_cli.dataset.history import joined_histories
from tfrec_cli.dataset.manifest import Manifest
from tfrec_cli.dataset.recipe import DatasetRecipe
from tfrec_cli.dataset.samplehashes import Section
from tfrec_cli.dataset.tfds.description import TfdsDescription, merged_description
from tfrec_cli.dataset.tfds.splits import FEATURES_FILE
from tfrec_cli.features.spec import FeatureSpec, merged_features
from tfrec_cli.ops.convert.append import following, matching
from tfrec_cli.ops.convert.append.admission import Admission
from tfrec_cli.ops.convert.append.earlier import OldDataset, read_earlier, refuse_if_impossible
from tfrec_cli.ops.convert.feeds import Choice, Members, split_members
from tfrec_cli.ops.convert.recording import class_renaming, with_classes
from tfrec_cli.ops.convert.run import ConvertResult, ConvertRun, Setting
from tfrec_cli.ops.derived import new_sections
from tfrec_cli.ops.tfdsfolder import shared_description
from tfrec_cli.pipeline.output import NothingWritten


class AppendRun(ConvertRun):
    """It follows the dataset's recipe, and leaves out the samples whose sources that knows."""

    earlier: Manifest

    def __init__(self, setting: Setting) -> None:
        given, _, claim, executor, listener = setting
        refuse_if_impossible(given, place := claim.destination.place)
        if not given.dry_run:
            claim.destination.finish_interrupted()
        claim.take()
        earlier = read_earlier(place)
        self._all_options, parsed = following.options_for(earlier, given)
        self._old = OldDataset(place, parsed.max_record_size, executor, listener)
        self.earlier = replace(earlier, classes=earlier.classes or self._old.stored_classes)
        self._setting, self._selection = setting, parsed.selection
        self.taken_ids = self._old.source_ids
        super().__init__(setting, parsed)
        last = earlier.history[-1].fingerprint if earlier.history else None
        self._step = replace(self._step, follows=last)

    def models(self, inputs: list[ShardSet]) -> list[ShardSet]:
        return [self._old.dataset]

    def description(self, of_new_records: TfdsDescription | None) -> TfdsDescription | None:
        old = shared_description([self._old.dataset])
        if not old:
            return None
        try:
            if not of_new_records:
                raise TfrecError(f"no {FEATURES_FILE} describes them")
            return merged_description([old, of_new_records])
        except TfrecError as error:
            raise matching.other_layout(self._destination.place, [error.message]) from error

    def fit_to_sources(self) -> None:
        following.place_unsplit(self._catalog, self._parsed, self.earlier)
        parsed = following.for_sources(self._all_options, self._parsed, self._catalog, self.earlier)
        if len(self._catalog.splits) < 2:  # its groups can only leak into the old records
            parsed = parsed._replace(selection=parsed.selection._replace(groupings=()))
        # These judge the new samples together with the old records, and not among themselves.
        codes = tuple(code for code in parsed.selection.codes if code not in RANKED_CODES)
        self._parsed = parsed._replace(selection=parsed.selection._replace(codes=codes, model=None))

    def draft(self) -> Manifest:
        design, earlier = self._design, self.earlier
        matching.refuse_other_layout(earlier, self._old, design, self._destination.place)
        both, classes = [earlier.features, design.features], design.classes or earlier.classes
        return replace(
            earlier,
            classes=classes,
            features=merged_features(both) if all(both) else {},
            kinds=earlier.kinds | design.kinds,
            recipe=self._grown_recipe(classes),
            history=joined_histories([earlier.history, self._input_history]),
        )

    def _grown_recipe(self, classes: Mapping[str, int]) -> DatasetRecipe:
        """This run's changes of classes hold from now on, for names that had none."""
        recipe, typed = self.earlier.recipe, class_renaming(self._catalog, self._design)
        gained = classes.keys() - self.earlier.classes.keys()
        changes: dict[str, str | None] = {n: n for n in sorted(gained) if not recipe.classes(n)}
        for old, new in typed.changes.items():
            is_unsettled = old not in self.earlier.classes and not recipe.classes.changes.get(old)
            if (is_unsettled and old != new) or old in recipe.classes.disputed:
                changes[old] = new
        return with_classes(replace(recipe, classes=recipe.classes.with_changes(changes)), classes)

    def split_to_divide(self) -> str | None:
        if "split_ratio" not in self._parsed.inherited:
            return super().split_to_divide()
        return following.split_to_divide(self._parsed, self._catalog.splits)

    def place(self, choice: Choice) -> dict[str, Members]:
        parsed = self._parsed._replace(selection=self._selection)
        inputs = HashTable(self._input_sections)
        admission = Admission(self._setting, parsed, self._old, choice, self._feed_of, inputs)
        changes_pixels = bool(self.earlier.recipe.pixels or parsed.recipe.steps)
        self.already_there = admission.leave_out_known(changes_pixels=changes_pixels)
        self._forget_ids_of_known(choice)
        if not any(choice.members.values()):
            return {}
        dealt = self._deal(choice, admission.for_splitter())
        placed = split_members(choice, admission.leave_out_faults(dealt))
        if not (self.earlier.features and self._design.features):
            feeds = list(map(self._feed_of, placed.values()))
            matching.refuse_other_pixels(self._old, feeds, self._destination.place)
        return placed

    def _forget_ids_of_known(self, choice: Choice) -> None:
        """A sample that is there has met its own id, and gets no new one after all."""
        if (catalog := self._catalog).repeats_ids:
            left = (catalog.splits[s].samples.take(own) for s, own in choice.members.items() if own)
            rows = (one.problem("", "", "") for samples in left for one in samples)
            places = {(row.path, row.origin) for row in rows}
            catalog.problems = [
                one
                for one in catalog.problems
                if one.code != "source-id" or (one.path, one.origin) in places
            ]

    def sections(self, choice: Choice, written: Mapping[str, Hashes]) -> list[Section]:
        made = new_sections((), choice.left_out, written)
        return [*self._old.sections, *appended(self._old.sections, self._input_sections, made)]

    def has_news(self, choice: Choice) -> bool:
        """A sample that is dropped now must not come with a later run."""
        news = appended(self._old.sections, (), choice.left_out)
        return not self._options.dry_run and any(one.state == "dropped" for one in news)

    def without_records(self, nothing: NothingWritten, choice: Choice) -> ConvertResult:
        """There is nothing to add, so there is no new row for problems.jsonl either."""
        if nothing.were_tried and not self.already_there:  # else an earlier run has skipped them
            raise nothing
        rows = chain(nothing.problems, *choice.dropped)
        if first := next(rows, None):
            more = sum(1 for _ in rows)
            self._listener.note(f"{first.action}: {first}" + f"; and {more:,} more" * bool(more))
        skipped = sum(problem.is_error for problem in nothing.problems)
        result = self._up_to_date(self.earlier)
        return replace(result, skipped=skipped, dry_run=self._options.dry_run)

    def final_features(self, manifest: Manifest) -> dict[str, FeatureSpec]:
        if manifest.splits == self.earlier.splits:
            return self.earlier.features
        new = super().final_features(manifest)
        return matching.grown_features(self.earlier, new, self._options, self._listener)

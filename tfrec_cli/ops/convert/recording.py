"""What a conversion records of itself: its step, the fingerprint of its job, and its recipe."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.renaming import Renaming
from tfrec_cli.dataset.history import Step, StepSource
from tfrec_cli.dataset.recipe import DatasetRecipe
from tfrec_cli.dataset.shard import STDIN
from tfrec_cli.ops.convert.design import Design
from tfrec_cli.ops.convert.options import ConvertOptions, ParsedOptions
from tfrec_cli.ops.steps import planned_step, with_listing
from tfrec_cli.pipeline.result import fingerprint, recorded_options
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.formats.table.rows import rows_by_split
from tfrec_cli.sources.kind import Source
from tfrec_cli.sources.options import BySplit, PathsBySplit
from tfrec_cli.storage.versions import FileTally


def step_of(options: ConvertOptions) -> Step:
    rows = rows_by_split(options.source)
    sources = [
        StepSource(path, split, is_python_rows=path == STDIN and split in rows)
        for split, path in PathsBySplit.of(cast("BySplit", options.source))
    ]
    return planned_step("convert", options, sources)


def listed_step(
    step: Step,
    parsed: ParsedOptions,
    sources: Sequence[Source],
    catalog: Catalog,
    design: Design,
    listener: Listener,
) -> Step:
    """With a fingerprint of all that the result depends on. No file's content is read for it."""
    versions, datasets = sources[0].records.versions, [s.dataset for s in catalog.stored.values()]
    identity = fingerprint(
        replace(step, out=""),
        [(split, one.samples.identity()) for split, one in catalog.splits.items()],
        sorted(versions.values()),
        [one.manifests for one in datasets],
        (design.encoder.fingerprint(), parsed.selection, design.description),
        (catalog.problems, sorted(listener.not_stored.items())),
    )
    files = [(path, FileTally([file])) for path, file in versions.items()]
    files += zip((source.path for source in sources), catalog.file_tallies, strict=True)
    return with_listing(step, identity, files, datasets)


def class_renaming(catalog: Catalog, design: Design) -> Renaming:
    """What this run's options do to classes, by the names that the sources give them."""
    renames, kept, dropped, *_ = design.class_map.changes
    of_masks = [catalog.mask_classes[n].renames for n in sorted(catalog.mask_sources)]
    first = Renaming.shared(of_masks or [Renaming()])
    return first.then(Renaming.of(design.class_map.aliases)).then(
        Renaming.of(renames, kept, dropped)
    )


def recipe_of(options: ConvertOptions, catalog: Catalog, design: Design) -> DatasetRecipe:
    """That of each source's way so far, and then of this run."""
    own = replace(
        DatasetRecipe.of(recorded_options(options)), classes=class_renaming(catalog, design)
    )
    renames, _, only, without, _ = design.key_changes
    own = replace(own, keys=Renaming.of(renames).then(Renaming.of({}, only, without)))
    recipes = []
    for done, masks in zip(catalog.recipes, catalog.mask_classes, strict=True):
        before = done.laid_out_anew() if design.encoder.edits is None else done
        recipes.append(before.then(replace(own, masks=masks.recipe)))
    return with_classes(DatasetRecipe.shared(recipes), design.classes)


def with_classes(recipe: DatasetRecipe, classes: Mapping[str, int]) -> DatasetRecipe:
    """A source may call a class by the name that it has now, even if only some were kept."""
    if recipe.classes.keeps_others:
        return recipe
    own = {name: name for name in classes if name not in recipe.classes.changes}
    return replace(recipe, classes=recipe.classes.with_changes(own))

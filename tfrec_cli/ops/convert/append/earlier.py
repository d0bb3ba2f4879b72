"""`--append`: the dataset that grows, and the options that it passes on."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.text import some_of
from tfrec_cli.dataset.finder import DatasetOptions, ShardSet, find_dataset
from tfrec_cli.dataset.manifest import Manifest, read_manifest
from tfrec_cli.dataset.names import Place
from tfrec_cli.ops.convert.options import DEFAULTS, ConvertOptions, ParsedOptions, flag_for
from tfrec_cli.ops.derived import (
    KEY_OPTIONS,
    PIXEL_OPTIONS,
    SPLIT_OPTIONS,
    as_list,
    inherited_options,
    shaping_options,
    steps_in,
)
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.classchanges import ClassChanges

_OF_FILES = ("shard_name", "shard_size", "index", "tfds")
_ALWAYS_FIXED = (
    "compression",
    "shard_name",
    "index",
    "tfds",
    "schema",
    "split_by",
    "tile",
    "overlap",
)
_FIXED_IF_SET = (*PIXEL_OPTIONS, *KEY_OPTIONS)


def refuse_if_impossible(options: ConvertOptions, place: Place) -> None:
    if options.overwrite:
        raise UsageError("give --append or --overwrite, not both")
    if options.limit:
        raise UsageError("--append --limit would add other samples at each run; use --sample")
    if place.file:
        raise UsageError(
            f"--append adds shards to a folder, and {place} is one file; "
            f"tfrec shard {place} -o DIR makes a folder of it"
        )
    if not (storage.is_file(place.manifest) or storage.is_file(place.journal)):
        raise TfrecError(
            f"--append: {place} holds no finished dataset with a manifest; leave out --append to "
            "start one, or give other records one with tfrec shard"
        )


def read_earlier(place: Place) -> Manifest:
    if storage.is_file(place.journal):
        raise TfrecError(f"{place} is unfinished; run its command again first")
    if not (manifest := read_manifest(place.manifest)):
        raise TfrecError(f"--append: {place.manifest} is not a manifest of tfrec's")
    stat = storage.store_for(place.folder).bulk_stat()
    needed = [shard.name for shard in manifest.shards]
    needed += (name for name in manifest.sidecars if name.startswith("index/"))
    if lost := [name for name in needed if not stat(place.path(name))]:
        raise TfrecError(f"--append: {place} has lost {some_of(lost, 3)}; see tfrec verify")
    return manifest


def with_options_of(
    earlier: Manifest, given: ConvertOptions
) -> tuple[ConvertOptions, frozenset[str]]:
    """The options to run with, and the names of those that the dataset has given."""
    old = shaping_options(earlier) | {k: v for k, v in earlier.options.items() if k in _OF_FILES}
    if "tile" in earlier.options and earlier.inherited.keys() & {"resize", "transforms"}:
        raise UsageError(
            "--append: the dataset was resized or transformed before it was cut into tiles, and "
            "one run cannot do that; convert all of it again"
        )
    old |= {"compression": earlier.compression}
    if earlier.features and earlier.schema:
        old["schema"] = earlier.schema
    shares = values.split_shares(old["split_ratio"]) if "split_ratio" in old else {}
    if shares and shares.keys().isdisjoint(earlier.splits):  # its splits were pooled again
        old = {name: value for name, value in old.items() if name not in SPLIT_OPTIONS}
    if given.shards:
        old.pop("shard_size", None)
    own = {name for name, default in DEFAULTS.items() if getattr(given, name) not in (default, [])}
    fixed = [*_ALWAYS_FIXED, *(name for name in _FIXED_IF_SET if name in old)]
    fixed += SPLIT_OPTIONS if "split_by" in old else ()
    for name in sorted(own.intersection(fixed)):
        if _normalised(name, getattr(given, name)) != _normalised(
            name, old.get(name, DEFAULTS[name])
        ):
            flag = flag_for(name)
            made = f"with {flag} {_option_text(old[name])}" if name in old else f"without {flag}"
            raise UsageError(f"--append: the dataset was made {made}, and new records must be too")
    taken = {name: value for name, value in old.items() if name not in own or name in fixed}
    for name in own.intersection(old, ("set", "map_class")):
        added = values.assignments(name, getattr(given, name))
        taken[name] = values.assignments(name, old[name]) | added
    taken |= _with_gained_classes(taken, earlier.classes)
    return replace(given, **taken), frozenset(taken)


def with_typed_renames(options: ParsedOptions, earlier: Manifest) -> ParsedOptions:
    """A class that only this run's `--map-class` names must be in the source."""
    own = values.assignments("--map-class", shaping_options(earlier).get("map_class", ()))
    changes = options.class_changes
    typed = frozenset(changes.renames) - {old.strip() for old in own}
    return options._replace(class_changes=changes._replace(typed=typed))


def _with_gained_classes(taken: Mapping[str, Any], classes: Collection[str]) -> dict[str, Any]:
    """A class that the dataset has now is wanted, whatever was chosen before."""
    choices = {}
    if kept := taken.get("keep_classes"):
        choices["keep_classes"] = [*as_list(kept), *classes]
    dropped = values.names(map(str, as_list(taken.get("drop_classes", ()))))
    if any(name in classes for name in dropped):
        choices["drop_classes"] = [name for name in dropped if name not in classes]
    return choices


def _option_text(value: Any) -> str:
    is_pairs = isinstance(value, dict)
    return some_of([f"{key}={one}" for key, one in value.items()] if is_pairs else as_list(value))


def _normalised(name: str, value: Any) -> Any:
    """An option's value in one form, so that two spellings of it compare equal."""
    if not value:
        return None
    if name in ("resize", "tile"):
        return values.width_height(f"--{name}", value)
    if name == "split_ratio":
        return values.split_shares(value)
    if name == "rename":
        return values.assignments("--rename", value)
    return sorted(values.names(value)) if name in KEY_OPTIONS else list(map(str, as_list(value)))


def split_to_divide(
    options: ParsedOptions, splits: Collection[str], listener: Listener
) -> str | None:
    """A dataset's own ratio is for samples without a split, and for a folder called train."""
    if "split_ratio" not in options.inherited:
        return options.splitting.split_to_divide(splits, listener)
    is_named = "train" in dict(options.source) and not options.splitting.by_hash
    divided = next((name for name in (values.DEFAULT_SPLIT, "train") if name in splits), None)
    if divided == "train" and is_named:
        return None
    if clashes := sorted(options.splitting.shares.keys() & set(splits) - {divided}):
        if options.splitting.by_hash:
            raise UsageError(
                f"--append: the dataset's --split-by decides what goes into {clashes[0]}; "
                "give the source as data=PATH"
            )
        return None
    return divided


def for_changed_records(
    options: ParsedOptions, catalog: Catalog, earlier: Manifest
) -> ParsedOptions:
    """Records that have had the dataset's transforms or class names must not get them again."""
    own = shaping_options(earlier)
    made = [inherited_options([stored.dataset]) for stored in catalog.stored.values()]
    made += [{}] * (len(catalog.labels.sources) - len(made))
    options = options._replace(
        class_changes=_without_applied_renames(options.class_changes, own, made)
    )
    if not any(name in own and name in one for one in made for name in ("transforms", "tile")):
        return options
    cuts = {
        ascii([_normalised(name, one.get(name, DEFAULTS[name])) for name in ("tile", "overlap")])
        for one in (own, *made)
    }
    if len(cuts) > 1 or any(steps_in(one) != steps_in(own) for one in made):
        raise UsageError(
            f"--append: the dataset's transforms ({some_of(steps_in(own)) or 'tiles'}) would be "
            "applied to records that have had some already; give their source instead, or give "
            "records that had the very same ones on their own"
        )
    return options._replace(recipe=options.recipe._replace(steps=(), min_visible=0), copies=1)


def _without_applied_renames(
    changes: ClassChanges, own: Mapping[str, Any], made: Sequence[Mapping[str, Any]]
) -> ClassChanges:
    """A swap or a chain of `--map-class` would rename a class for a second time."""
    first, *done = (
        values.assignments("--map-class", one.get("map_class", ())) for one in (own, *made)
    )
    if not any(new in first for one in done for new in one.values()):
        return changes
    if any(one != first for one in done):
        raise UsageError(
            f"--append: the dataset's --map-class ({_option_text(first)}) would be applied to "
            "records whose classes were renamed already; give their source instead, or give "
            "records that had the very same option on their own"
        )
    left = {old: new for old, new in changes.renames.items() if first.get(old) != new}
    return changes._replace(renames=left)


def earlier_dataset(options: ParsedOptions) -> ShardSet:
    place, size = options.output.place, options.max_record_size
    dataset = find_dataset(DatasetOptions(place.folder, max_record_size=size))
    return replace(dataset, shards=[shard for shard in dataset.shards if shard.entry])


def place_unsplit(catalog: Catalog, options: ParsedOptions, earlier: Manifest) -> None:
    """Samples without a split go into the dataset's only one, if no ratio deals them out."""
    unsplit, (only, *others) = values.DEFAULT_SPLIT, earlier.splits
    if options.splitting.shares or unsplit in earlier.splits or unsplit not in catalog.splits:
        return
    if others or only in catalog.splits:
        raise UsageError(
            f"--append: the dataset has the splits {some_of(earlier.splits)}, and the source none; "
            f"give it as {only}=PATH, or deal it out with --split-ratio"
        )
    catalog.rename_split(unsplit, only)

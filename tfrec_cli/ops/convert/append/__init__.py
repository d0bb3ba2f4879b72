"""`--append`: the dataset that grows, the options that it passes on, and what it can take."""

from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.text import some_of
from tfrec_cli.dataset.finder import Dataset, DatasetOptions, find_dataset
from tfrec_cli.dataset.manifest import Manifest, read_manifest
from tfrec_cli.dataset.names import Place
from tfrec_cli.features.spec import FeatureSpec, merged_features
from tfrec_cli.ops.convert.design import Design
from tfrec_cli.ops.convert.options import ConvertOptions, ParsedOptions
from tfrec_cli.ops.derived import (
    KEY_OPTIONS,
    PIXEL_OPTIONS,
    SPLIT_OPTIONS,
    as_list,
    inherited_options,
    lasting_options,
    steps_in,
)
from tfrec_cli.sources.catalog import Catalog

_OF_FILES = ("shard_name", "shard_size", "index", "tfds")
_ALWAYS_FIXED = ("compression", "shard_name", "index", "tfds", "schema", "split_by")
_FIXED_IF_SET = (*PIXEL_OPTIONS, *KEY_OPTIONS)
_DEFAULTS = {option.name: option.default for option in fields(ConvertOptions)}


def refuse_unfit(options: ConvertOptions, place: Place) -> None:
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
    old = lasting_options(earlier) | {k: v for k, v in earlier.options.items() if k in _OF_FILES}
    old |= {"compression": earlier.compression}
    if earlier.features and earlier.schema:
        old["schema"] = earlier.schema
    shares = values.split_shares(old["split_ratio"]) if "split_ratio" in old else {}
    if shares and shares.keys().isdisjoint(earlier.splits):  # its splits were pooled again
        old = {name: value for name, value in old.items() if name not in SPLIT_OPTIONS}
    if given.shards:
        old.pop("shard_size", None)
    own = {name for name, default in _DEFAULTS.items() if getattr(given, name) not in (default, [])}
    fixed = [*_ALWAYS_FIXED, *(name for name in _FIXED_IF_SET if name in old)]
    fixed += SPLIT_OPTIONS if "split_by" in old else ()
    for name in sorted(own.intersection(fixed)):
        if _meaning(name, getattr(given, name)) != _meaning(name, old.get(name, _DEFAULTS[name])):
            flag = "--transform" if name == "transforms" else "--" + name.replace("_", "-")
            made = f"with {flag} {_spelled(old[name])}" if name in old else f"without {flag}"
            raise UsageError(f"--append: the dataset was made {made}, and new records must be too")
    taken = {name: value for name, value in old.items() if name not in own or name in fixed}
    for name in own.intersection(old, ("set", "map_class")):
        added = values.assignments(name, getattr(given, name))
        taken[name] = values.assignments(name, old[name]) | added
    return replace(given, **taken), frozenset(taken)


def _spelled(value: Any) -> str:
    is_pairs = isinstance(value, dict)
    return some_of([f"{key}={one}" for key, one in value.items()] if is_pairs else as_list(value))


def _meaning(name: str, value: Any) -> Any:
    """An option's value, however it was spelled."""
    if not value:
        return None
    if name == "resize":
        return values.width_height("--resize", value)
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
        return options.output.split_to_divide(splits, listener)
    is_named = "train" in dict(options.source) and not options.grouping
    divided = next((name for name in (values.DEFAULT_SPLIT, "train") if name in splits), None)
    if divided == "train" and is_named:
        return None
    if clashes := sorted(options.output.shares.keys() & set(splits) - {divided}):
        if options.grouping:
            raise UsageError(
                f"--append: the dataset's --split-by decides what goes into {clashes[0]}; "
                "give the source as data=PATH"
            )
        return None
    return divided


def for_changed_records(
    options: ParsedOptions, catalog: Catalog, earlier: Manifest
) -> ParsedOptions:
    """Records that have been through the dataset's transforms must not go through them again."""
    own = lasting_options(earlier)
    made = [inherited_options([stored.dataset]) for stored in catalog.stored.values()]
    if "transforms" not in own or not any("transforms" in one for one in made):
        return options
    if len(made) < len(catalog.labels.sources) or any(steps_in(m) != steps_in(own) for m in made):
        raise UsageError(
            f"--append: the dataset's transforms ({some_of(steps_in(own))}) would be applied to "
            "records that have had some already; give their source instead, or give records that "
            "had the very same ones on their own"
        )
    return options._replace(recipe=options.recipe._replace(steps=()), copies=1)


def earlier_dataset(options: ParsedOptions) -> Dataset:
    place, size = options.output.place, options.max_record_size
    dataset = find_dataset(DatasetOptions(place.folder, max_record_size=size))
    return replace(dataset, shards=[shard for shard in dataset.shards if shard.entry])


def place_unsplit(catalog: Catalog, options: ParsedOptions, earlier: Manifest) -> None:
    """Samples without a split go into the dataset's only one, if no ratio deals them out."""
    unsplit, (only, *others) = values.DEFAULT_SPLIT, earlier.splits
    if options.output.shares or unsplit in earlier.splits or unsplit not in catalog.splits:
        return
    if others or only in catalog.splits:
        raise UsageError(
            f"--append: the dataset has the splits {some_of(earlier.splits)}, and the source none; "
            f"give it as {only}=PATH, or deal it out with --split-ratio"
        )
    catalog.rename_split(unsplit, only)


def refuse_other_layout(
    earlier: Manifest, found: Mapping[str, FeatureSpec], width: int, design: Design, place: Place
) -> None:
    """`found` has the old records' keys and types, which do where a manifest describes none.

    `width` is the length of their labels, if those are one-hot rows.
    """
    old, new = earlier.features, design.features
    if not (old and new):
        old, new = dict(found), {key: FeatureSpec(key, kind) for key, kind in design.types.items()}
    differences = [f'they add "{key}"' for key in new if key not in old]
    for key, spec in old.items():
        if key not in new:
            differences += [] if spec.optional else [f'they lack "{key}"']
        elif (own := _form(new[key])) != _form(spec) and spec.type and new[key].type:
            differences.append(f'"{key}" is {own}, and not {_form(spec)}')
    if width != design.label_width:
        differences.append(f"a label has {design.label_width} values, and not {width}")
    if design.class_map.has_names and design.classes and not earlier.classes:
        differences.append("it has no class map to give their classes its ids")
    if differences:
        raise TfrecError(
            f"--append: the new records have another layout than {place}: "
            f"{some_of(differences, 4)}; convert both together into a new dataset"
        )


def _form(spec: FeatureSpec) -> str:
    is_list = spec.is_list and spec.role in ("label", "label_name")
    return ("raw " if spec.encoding == "raw" else "a list of " if is_list else "") + str(spec.type)


def grown_features(
    earlier: Manifest, new: Mapping[str, FeatureSpec], given: ConvertOptions, listener: Listener
) -> dict[str, FeatureSpec]:
    """The features of old and new records together, once the new images' shape is known."""
    lasting = lasting_options(earlier)
    is_newly_resized = given.resize and "resize" not in lasting
    is_newly_transformed = given.transforms and "transforms" not in lasting
    for key in earlier.features.keys() & new.keys():
        old, spec = earlier.features[key], new[key]
        sides = list(zip(old.shape or (), spec.shape or (), strict=False))
        breaks = [before not in (None, now) for before, now in sides]  # a side that was fixed
        is_unreadable = old.encoding == "raw" and (any(breaks) or old.dtype != spec.dtype)
        is_other_size = is_newly_resized and any(before != now for before, now in sides[:2])
        if is_unreadable or is_other_size or (is_newly_transformed and any(breaks[:2])):
            raise TfrecError(
                f'--append: "{key}" would be {_shape(spec)}, where the dataset has {_shape(old)}'
            )
        if any(breaks[:2]) and old.role == "image":
            listener.note(f'"{key}" was {_shape(old)} throughout, and now varies; see --resize')
    return merged_features([earlier.features, new]) if earlier.features and new else {}


def _shape(spec: FeatureSpec) -> str:
    sides = "x".join(str(side or "any") for side in spec.shape or ())
    return f"{sides} {spec.dtype}" if spec.encoding == "raw" else sides

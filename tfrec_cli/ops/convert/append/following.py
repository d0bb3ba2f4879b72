"""The options by which new samples get what the dataset's recipe says, and nothing twice."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from tfrec_cli.core import values
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.renaming import Renaming
from tfrec_cli.core.text import some_of
from tfrec_cli.dataset.manifest import Manifest
from tfrec_cli.dataset.recipe import (
    MASK_VALUES,
    PIXEL_OPTIONS,
    READING_OPTIONS,
    SPLIT_OPTIONS,
    TILES,
    TRANSFORMS,
    DatasetRecipe,
    as_list,
    steps_in,
)
from tfrec_cli.images.recipe import Recipe
from tfrec_cli.ops.convert.options import DEFAULTS, ConvertOptions, ParsedOptions
from tfrec_cli.ops.steps import flag_for
from tfrec_cli.schemas.keys import RLDS, SCHEMAS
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


def options_for(earlier: Manifest, given: ConvertOptions) -> tuple[ConvertOptions, ParsedOptions]:
    """The given options, and the dataset's where none is given."""
    if TILES in earlier.recipe.unknown:
        raise UsageError(
            "--append: the dataset was resized or transformed before it was cut into tiles, and "
            "one run cannot do that; convert all of it again"
        )
    recipe, old = earlier.recipe, _as_options(earlier)
    if given.shards:
        old.pop("shard_size", None)
    own = {name for name, default in DEFAULTS.items() if getattr(given, name) not in (default, [])}
    fixed = {*_ALWAYS_FIXED, *recipe.pixels, *(SPLIT_OPTIONS if "split_by" in old else ())}
    is_rlds = given.schema == RLDS and not earlier.features  # features.json says if it fits
    fixed -= {"schema"} if is_rlds else set()
    for name in sorted(own & fixed - {"transforms"}):
        had = old.get(name, DEFAULTS[name])
        if _normalised(name, getattr(given, name)) != _normalised(name, had):
            flag = flag_for(name)
            made = f"with {flag} {_option_text(old[name])}" if name in old else f"without {flag}"
            raise UsageError(f"--append: the dataset was made {made}, and new records must be too")
    taken = {name: value for name, value in old.items() if name not in own or name in fixed}
    if recipe.steps:
        _refuse_other_steps(given, recipe.steps)
        taken |= {"resize": None, "fit": DEFAULTS["fit"]}
    taken["set"] = recipe.constants | values.assignments("--set", given.set)
    typed = values.mask_changes(given.map_mask).items()
    if typed <= recipe.masks.changes.items() or typed <= recipe.masks.first.items():
        taken["map_mask"] = recipe.masks.changes
    parsed = ParsedOptions.of(options := replace(given, **taken), frozenset(taken))
    # A --rename of an earlier step may be given again, and the recipe has what came of it.
    keys, renames = recipe.keys, parsed.key_changes.renames
    renames = {old: new for old, new in renames.items() if keys(old) not in (new, keys(new) or new)}
    return options, parsed._replace(
        reading=parsed.reading._replace(earlier_masks=recipe.masks),
        class_changes=_class_changes(parsed.class_changes, earlier),
        key_changes=parsed.key_changes._replace(renames=renames),
    )


def _as_options(earlier: Manifest) -> dict[str, Any]:
    recipe = earlier.recipe
    shares = values.split_shares(recipe.splits["split_ratio"]) if recipe.splits else {}
    is_pooled = shares.keys().isdisjoint(earlier.splits)
    known = *READING_OPTIONS, *PIXEL_OPTIONS, *SPLIT_OPTIONS
    stored = recipe.reading | recipe.pixels | ({} if is_pooled else recipe.splits)
    old = {name: value for name, value in stored.items() if name in known}
    old |= {name: value for name, value in earlier.options.items() if name in _OF_FILES}
    old |= {"schema": earlier.schema} if earlier.features and earlier.schema else {}
    return old | {"compression": earlier.compression}


def _option_text(value: Any) -> str:
    is_pairs = isinstance(value, dict)
    return some_of([f"{key}={one}" for key, one in value.items()] if is_pairs else as_list(value))


def _normalised(name: str, value: Any) -> Any:
    """An option's value in one form, so that two spellings of it compare equal."""
    if not value:
        return None
    if name == "tile":
        return values.width_height("--tile", value)
    return values.split_shares(value) if name == "split_ratio" else list(map(str, as_list(value)))


def _refuse_other_steps(given: ConvertOptions, steps: Sequence[str]) -> None:
    """Any of the dataset's own may be given again."""
    wanted = as_list(given.transforms)
    if given.resize is not None:
        size = values.resize_step(given.resize, "")
        has_fit = given.fit != DEFAULTS["fit"]
        own = (step for step in steps if step.startswith(size) and not has_fit)
        wanted.append(next(own, size + given.fit))
    if not set(wanted) <= set(steps):
        made = " ".join(f"-t {step}".replace("-t resize=", "--resize ") for step in steps)
        made = made.replace(":stretch", "")
        raise UsageError(f"--append: the dataset was made with {made}, and new records must be too")


def _class_changes(given: ClassChanges, earlier: Manifest) -> ClassChanges:
    """A choice of classes that is given replaces the dataset's own of that kind."""
    followed = earlier.recipe.classes
    # A name that the dataset no longer has was changed again by a later step.
    renames = {
        old: new if new in earlier.classes else followed(new) or new
        for old, new in given.renames.items()
    }
    renames = {old: new for old, new in renames.items() if followed.changes.get(old) != new}
    known = frozenset((*earlier.classes, *followed.changes))
    if given.kept or given.dropped:
        changes: dict[str, str | None] = {old: new for old, new in followed.changes.items() if new}
        followed = Renaming(changes, followed.keeps_others or bool(given.kept), followed.disputed)
    return given._replace(renames=renames, earlier=followed, known=known)


def for_sources(
    options: ConvertOptions, parsed: ParsedOptions, catalog: Catalog, earlier: Manifest
) -> ParsedOptions:
    """Records that are added have been through a recipe of their own, and get only the rest."""
    recipe, done = earlier.recipe, catalog.recipes
    if MASK_VALUES in recipe.unknown and catalog.mask_sources and not parsed.reading.map_mask:
        raise TfrecError(
            "--append: the dataset was merged from masks with different --map-mask; give one for "
            "the new masks, or --map-mask 0=0 to keep their values"
        )
    pixels = [_pixels_left(options, one) for one in done]
    if any(one != pixels[0] for one in pixels):
        raise _transformed_already(options)
    keys = Renaming.shared([recipe.keys.after(one.keys) for one in done])
    if schema := parsed.reading.schema:  # it gives its own keys to what has a role
        keys = keys.with_changes({key: recipe.keys(key) for key in SCHEMAS[schema].keys.values()})
    changes = parsed.class_changes
    classes = Renaming.shared([changes.earlier.after(one.classes) for one in done])
    return parsed._replace(
        recipe=Recipe.of(replace(options, **pixels[0])),
        copies=pixels[0].get("copies", parsed.copies),
        class_changes=changes._replace(earlier=classes),
        key_changes=parsed.key_changes._replace(earlier=keys),
    )


def _pixels_left(options: ConvertOptions, done: DatasetRecipe) -> dict[str, Any]:
    """The options that change for a source."""
    steps = steps_in(vars(options))
    wanted = DatasetRecipe(pixels={"tile": options.tile, "transforms": steps})
    is_mixed = TRANSFORMS in done.unknown
    is_begun = done.lasting_changes or is_mixed or (options.tile and done.steps)
    if not (wanted.lasting_changes and is_begun):
        return {}
    cut, own_cut = (
        [_normalised(name, one.get(name)) for name in ("tile", "overlap")]
        for one in (vars(options), done.pixels)
    )
    if is_mixed or cut != own_cut or steps[: len(done.steps)] != done.steps:
        raise _transformed_already(options)
    copies = max(options.copies // done.pixels.get("copies", 1), 1)
    rest = {"transforms": steps[len(done.steps) :], "copies": copies, "min_visible": 0}
    return rest | {name: DEFAULTS[name] for name in ("resize", "fit", "tile", "overlap")}


def _transformed_already(options: ConvertOptions) -> UsageError:
    return UsageError(
        f"--append: the dataset's transforms ({some_of(steps_in(vars(options))) or 'tiles'}) would "
        "be applied to records that have had some already; give their source instead, or give "
        "records that had the very same ones on their own"
    )


def split_to_divide(options: ParsedOptions, splits: Collection[str]) -> str | None:
    """A dataset's own ratio is for samples without a split, and for a folder called train."""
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

"""A dataset's recipe: what has been done to a sample, from its first source to its record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tfrec_cli.core import values
from tfrec_cli.core.renaming import Renaming
from tfrec_cli.schemas.keys import SCHEMAS

PIXEL_OPTIONS = (
    *("encoding", "color", "exif", "dtype", "mask_dtype", "interpolation"),
    *("transforms", "copies", "tile", "overlap", "fps", "frames"),
)
SPLIT_OPTIONS = ("seed", "split_ratio", "split_by", "group_by")
# A source that is appended may need others than the first did.
READING_OPTIONS = (
    *("quality", "check", "max_pixels", "max_record_size", "bad_boxes", "shuffle", "kinds"),
    *("instance_masks", "unannotated", "mat_key", "label_regex", "columns", "image_column"),
    *("label_column", "mask_column", "split_column", "multi_label", "box_format", "box_units"),
    *("text_encoding", "shape", "channels_first", "mask_edges", "scale_masks", "file_column"),
    *("files", "keypoints", "min_box", "min_visible", "mask_name", "mask_colors"),
    *("polygons", "empty_tiles"),
)
_OF_ENCODING = ("dtype", "mask_dtype", "quality")
# What a recipe may be unable to tell.
SIZE, TRANSFORMS, TILES = "size", "transforms", "tiles"
MASK_VALUES, DROPPED = "mask values", "dropped samples"


@dataclass(frozen=True)
class MaskRecipe:
    """A pixel's colour gives a value, which is changed and then named. Names follow the classes."""

    colours: dict[str, int] = field(default_factory=dict)  # by R,G,B
    changes: dict[str, str] = field(default_factory=dict)  # as `--map-mask` spells them
    names: dict[str, int] = field(default_factory=dict)
    first: dict[str, str] = field(default_factory=dict)  # the first changes, if others followed

    def then(self, later: "MaskRecipe") -> "MaskRecipe":
        changes = {old: later.changes.get(new, new) for old, new in self.changes.items()}
        return MaskRecipe(
            self.colours or later.colours,
            later.changes | changes,
            self.names or later.names,
            self.first or (self.changes if later.changes else {}),
        )


@dataclass(frozen=True)
class DatasetRecipe:
    """Options are under their names in Python. docs/output.md describes the fields."""

    reading: dict[str, Any] = field(default_factory=dict)
    pixels: dict[str, Any] = field(default_factory=dict)
    classes: Renaming = field(default_factory=Renaming)
    masks: MaskRecipe = field(default_factory=MaskRecipe)
    splits: dict[str, Any] = field(default_factory=dict)
    keys: Renaming = field(default_factory=Renaming)
    constants: dict[str, Any] = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "DatasetRecipe":
        """That of one step, as far as its recorded options show it."""

        def some(names: Sequence[str]) -> dict[str, Any]:
            return {name: options[name] for name in names if name in options}

        def pairs(name: str) -> dict[str, Any]:
            return values.assignments(name, options.get(name, ()))

        def words(name: str) -> list[str]:
            return values.names(map(str, as_list(options.get(name, ()))))

        def renames(name: str) -> dict[str, str]:
            return {str(old): str(new) for old, new in pairs(name).items()}

        pixels, splits = (
            some(PIXEL_OPTIONS),
            some(SPLIT_OPTIONS) if "split_ratio" in options else {},
        )
        if options.keys() & {"resize", "transforms"}:
            pixels["transforms"] = steps_in(options)
        if "split_by" in splits:  # a `--group-by` was then for `--drop`
            splits.pop("group_by", None)
        chosen = Renaming.of({}, words("only"), words("without"))
        return cls(
            reading=some((*READING_OPTIONS, "seed")),
            pixels=pixels,
            classes=Renaming.of(renames("map_class"), words("keep_classes"), words("drop_classes")),
            masks=MaskRecipe(changes=values.mask_changes(options.get("map_mask", ()))),
            splits=splits,
            keys=Renaming.of(renames("rename")).then(chosen),
            constants={key: value for key, value in pairs("set").items() if chosen(key)},
        )

    @property
    def steps(self) -> list[str]:
        return as_list(self.pixels.get("transforms", ()))

    @property
    def lasting_changes(self) -> list[Any]:
        """Those of pixels that must not be made twice. To resize an image again does no harm."""
        tiles = [self.pixels["tile"]] if self.pixels.get("tile") else []
        return [*tiles, *(step for step in self.steps if not step.startswith("resize="))]

    def then(self, later: "DatasetRecipe") -> "DatasetRecipe":
        """That of records which are made by this one, and then changed by another."""
        stale = _OF_ENCODING if "encoding" in later.pixels else ()
        reading, pixels = (
            {name: value for name, value in own.items() if name not in stale} | more
            for own, more in ((self.reading, later.reading), (self.pixels, later.pixels))
        )
        if self.steps:
            pixels["transforms"] = self.steps + later.steps
        if "copies" in self.pixels:
            pixels["copies"] = self.pixels["copies"] * later.pixels.get("copies", 1)
        unknown = {*self.unknown, *later.unknown}
        if "tile" in later.pixels and (self.steps or "tile" in self.pixels):
            unknown.add(TILES)
        moved = ((later.keys(key), value) for key, value in self.constants.items())
        masks = replace(later.masks, names={}) if self.classes else later.masks
        return DatasetRecipe(
            reading,
            pixels,
            self.classes.then(later.classes),
            self.masks.then(masks),
            later.splits or self.splits,
            self.keys.then(later.keys),
            {key: value for key, value in moved if key} | later.constants,
            sorted(unknown),
        )

    def laid_out_anew(self) -> "DatasetRecipe":
        """A schema gives its own keys to what has a role, whatever they were."""
        own = {key for schema in SCHEMAS.values() for key in schema.keys.values()}
        changes = {old: new for old, new in self.keys.changes.items() if old not in own}
        if not self.keys.keeps_others:
            changes |= {key: key for key in sorted(own)}
        return replace(self, keys=replace(self.keys, changes=changes))

    @classmethod
    def shared(cls, each: Sequence["DatasetRecipe"]) -> "DatasetRecipe":
        """That of merged sources: what they agree on."""
        first, *others = each

        def agreed(part: str) -> dict[str, Any]:
            own = getattr(first, part).items()
            return {k: v for k, v in own if all(getattr(one, part).get(k) == v for one in others)}

        unknown = {name for one in each for name in one.unknown}
        if any(one.steps != first.steps for one in others):
            unknown.add(SIZE)
        if any(one.lasting_changes != first.lasting_changes for one in others):
            unknown.add(TRANSFORMS)
        masks = first.masks
        if any(one.masks.changes != masks.changes for one in others):
            unknown.add(MASK_VALUES)
            masks = MaskRecipe()
        elif any(one.masks != masks for one in others):
            masks = MaskRecipe(changes=masks.changes)
        return cls(
            agreed("reading"),
            agreed("pixels"),
            Renaming.shared([one.classes for one in each]),
            masks,
            first.splits if all(one.splits == first.splits for one in others) else {},
            Renaming.shared([one.keys for one in each]),
            agreed("constants"),
            sorted(unknown),
        )


def steps_in(options: Mapping[str, Any]) -> list[str]:
    """`count` reads old manifests through this, so NumPy comes only with an order to settle."""
    steps, resize = as_list(options.get("transforms", ())), options.get("resize")
    fit = options.get("fit", "stretch")
    if resize is None or not steps:
        return steps if resize is None else [values.resize_step(resize, fit)]
    from tfrec_cli.images.transforms import in_order

    return in_order(steps, resize, fit)


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]

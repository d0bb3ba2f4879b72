"""Refusing the options that could change nothing about the source at hand."""

from collections.abc import Iterator, Sequence

from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.sample import BOXES, CLIP, IMAGE, KEYPOINTS, LABEL, MASK, POLYGONS
from tfrec_cli.core.text import some_of
from tfrec_cli.features.stream import FILES, VIDEO
from tfrec_cli.ops.convert.encoder import Encoder
from tfrec_cli.ops.convert.options import DEFAULTS, ConvertOptions, ParsedOptions
from tfrec_cli.ops.steps import flag_for
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.files.locate import is_jpeg_name

_FOR_PIXELS = (
    *("encoding", "quality", "color", "dtype", "resize", "fit", "interpolation", "transforms"),
    *("copies", "tile"),
)


def refuse_idle_options(
    given: ConvertOptions, parsed: ParsedOptions, catalog: Catalog, encoder: Encoder
) -> None:
    """An option at its default value asks for nothing, and passes."""
    for names, is_idle, reason in _rules(parsed, catalog, encoder):
        for name in names:
            value = getattr(given, name)
            is_given = value or (value is not False and value == 0)
            if is_idle and is_given and value != DEFAULTS[name]:
                raise UsageError(f"{flag_for(name)} would have no effect: {reason}")
    for flag in ("images", "masks", "labels"):
        for split, _ in getattr(parsed.reading, flag):
            if split and split not in catalog.splits:
                raise UsageError(
                    f'--{flag}: there is no split "{split}" (found: {some_of(catalog.splits)})'
                )


def _rules(
    parsed: ParsedOptions, catalog: Catalog, encoder: Encoder
) -> Iterator[tuple[Sequence[str], bool, str]]:
    """Some options, whether they are idle, and why."""
    found, recipe = catalog.fields, encoder.settings.recipe
    of_images = {f".{suffix.lower()}" for suffix in catalog.suffixes[IMAGE]}
    of_masks = {f".{suffix.lower()}" for suffix in catalog.suffixes[MASK]}
    only_cells = "no column names image files, so the records hold only the table's cells"
    only_cells = "no images were found in the records" if catalog.stored else only_cells
    only_cells = "no stream is a camera; see --kind" if catalog.own_schema else only_cells
    has_frames = CLIP in found or any(kind.has_frames for kind in encoder.kinds.values())
    yield (*_FOR_PIXELS, "masks", "images", "pair"), not (IMAGE in found or has_frames), only_cells
    yield ("tile", "masks", "pair"), has_frames, "it is for single images"
    yield ("exif",), not of_images, "the source has no image files"
    has_files = any(field.kind == "file" for field in found)
    yield ("check",), not (of_images or has_files), "the source has no image files"
    are_stored = catalog.has_only_records
    yield ("exif",), are_stored, "the images in records stay as TensorFlow sees them"
    yield ("unannotated",), are_stored, "records are kept as they are; see --where"
    kept = "the boxes of records that keep their keys are not checked; see --drop"
    yield ("bad_boxes",), encoder.edits is not None, kept
    is_unseen = encoder.edits is not None and not (
        encoder.edits.recipe
        or encoder.edits.mask_values
        or parsed.selection.codes
        or parsed.splitting
    )
    of_pixels = "image_key", "mask_key", "shape", "source_dtype"
    yield of_pixels, is_unseen, "no option asks for a look at the pixels"
    yield ("classes",), are_stored and not catalog.labels.codes, "the records have no labels"
    yield ("mask_dtype", "map_mask"), MASK not in found, "the source has no masks"
    yield (
        ("mask_colors",),
        not (of_masks or parsed.reading.asks_for_outlines),
        "the source has no mask files",
    )
    yield (
        ("mask_name",),
        not (parsed.reading.masks or catalog.read_as("camvid")),
        "it is for the files in --masks DIR",
    )
    yield ("mask_edges", "scale_masks"), not of_masks, "the source has no mask files"
    yield ("mat_key",), not of_masks & {".mat", ".npz"}, "no mask is a .mat or .npz file"
    yield (
        ("bad_boxes", "box_format", "box_units", "min_box", "min_visible"),
        BOXES not in found,
        "the source has no boxes",
    )
    is_painted = MASK in encoder.kinds and MASK not in found
    yield ("min_box", "min_visible"), is_painted, "no boxes are stored"
    has_outlines = bool(catalog.sources_with[POLYGONS]) or is_painted
    yield ("polygons",), not has_outlines, "no object of the source has an outline"
    yield ("empty_tiles",), not recipe.tiling, "nothing is cut into tiles; see --tile"
    has_objects = MASK in found or BOXES in found
    yield ("empty_tiles",), not has_objects, "the source has no boxes or masks"
    yield ("keypoints",), KEYPOINTS not in found, "the source has no keypoints"
    is_strict = parsed.reading.unannotated in ("skip", "fail")
    yield ("unannotated",), is_strict and set(found) == {IMAGE}, "no image has an annotation"
    is_uniform = not of_images and (IMAGE in found or LABEL not in found)
    yield ("unannotated",), is_uniform, "no sample of this source can lack its annotation"
    steps = [step.name for step in recipe.steps]
    yield ("interpolation",), "resize" not in steps, "nothing is resized; see --resize"
    fits = {step.arguments[1] for step in recipe.steps if step.name == "resize"}
    crops = "crop" in fits or any(name == "tile" or "crop" in name for name in steps)
    yield ("min_visible",), not crops, "nothing is cropped; see --tile"
    is_lossless = recipe.encoding in ("png", "raw")
    yield ("quality",), is_lossless, f"it is for JPEG, and pixels are stored as {recipe.encoding}"
    cameras = [kind.details.dtype for kind in encoder.kinds.values() if kind.has_frames]
    if recipe.encoding == "keep" and cameras:
        are_exact = VIDEO not in cameras and not (FILES in cameras and steps)
        yield ("quality",), are_exact, "no frame is encoded as JPEG; add --encoding jpeg"
    elif recipe.encoding == "keep" and "png" in recipe.formats:
        are_copied = not steps and recipe.color == "keep"
        has_jpegs = any(map(is_jpeg_name, of_images))
        yield ("quality",), are_copied, "sound files are copied; add --encoding jpeg"
        yield ("quality",), not has_jpegs, "only JPEG files stay JPEG; add --encoding jpeg"
    colours_gray = recipe.color == "gray" and not {"hue", "saturation"}.isdisjoint(steps)
    yield ("transforms",), colours_gray, "gray has no hue or saturation"

"""The options and the printed output of `tfrec convert`."""

import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tfrec_cli.cli import options as shared
from tfrec_cli.cli.console import Console, summary_lines
from tfrec_cli.cli.options import flag, number, option, path, topical_command
from tfrec_cli.core.text import plural
from tfrec_cli.sources import SOURCE_KINDS

if TYPE_CHECKING:
    from tfrec_cli.ops.convert.command import ConvertResult

_MOST_MISSING_SHOWN = 20
_MOST_USED = (
    "-o",
    "--resize",
    "--split-ratio",
    "--images",
    "--on-error",
    "--dry-run",
    "--overwrite",
)
_TOPICS = {
    "Output": [
        *shared.OUTPUT,
        flag("--tfds", help="Add the files that tfds.builder_from_directory loads."),
        flag("--append", help="Add to the dataset in OUT what it lacks, by its recipe."),
        flag(
            "--with-dropped", help="With --append: also samples that an earlier step has dropped."
        ),
        option(
            "--namesakes",
            help="With --append: add or skip a sample that differs from the dataset's of its name.",
        ),
    ],
    "Source": [
        option(
            "--from",
            "from_",
            choices=list(SOURCE_KINDS),
            metavar="KIND",
            help=f"{', '.join(SOURCE_KINDS)}. Default: recognised.",
        ),
        option(
            "--match",
            metavar="[NAME=]PATTERN",
            multiple=True,
            help="Say any layout of files: '{split}/{label}/*.jpg'. A named pattern adds the file "
            "whose fields agree: 'mask=gt/{id}.png'. Repeatable.",
        ),
        option(
            "--exclude",
            metavar="PATTERN",
            multiple=True,
            help="Leave these files of a folder out: 'previews/**', '**/*.json'. Repeatable.",
        ),
        path(
            "--split-list",
            metavar="[SPLIT=]FILE",
            multiple=True,
            help="A file with a line for each image of a split, or their folder. Repeatable.",
        ),
        path(
            "--images",
            metavar="[SPLIT=]DIR",
            multiple=True,
            help="Where an annotation's images are.",
        ),
        option(
            "--pair",
            metavar="NAME=DIR",
            multiple=True,
            help="A further image for each, with the same stem, stored as NAME. Repeatable. "
            "--kind says if it is a mask or a depth map.",
        ),
        option(
            "--files",
            metavar="GLOB",
            multiple=True,
            help="Take a folder's files with such names, and store them as they are: '*.wav'.",
        ),
        option(
            "--label-regex", metavar="REGEX", help="Its first group in a file's name is the label."
        ),
        path(
            "--labels",
            metavar="[SPLIT=]PATH",
            multiple=True,
            help="The labels of an array, or the folder of YOLO's label files.",
        ),
        option(
            "--shape",
            metavar="H,W,C",
            help="The shape of flat rows in an array or a table, or of records' raw pixels.",
        ),
        option(
            "--channels-first/--channels-last",
            default=None,
            help="Whether an array's rows hold one whole channel after another.",
        ),
        option(
            "--unannotated",
            help="Images without annotation. Default: keep for COCO and YOLO, else skip.",
        ),
        option(
            "--text-encoding",
            metavar="NAME",
            help="Of tables and lists: gbk, big5, cp1252, utf-16. Default: utf-8.",
        ),
    ],
    "Tables": [
        option("--columns", metavar="A,B,C", help="Name the cells of lines without a header."),
        option(
            "--image-column",
            metavar="NAME",
            multiple=True,
            help="The column of images. Repeat it for further images of each sample.",
        ),
        option(
            "--file-column",
            metavar="NAME",
            multiple=True,
            help="A column of any files, which are stored as they are. Repeatable.",
        ),
        option("--label-column", metavar="NAME", help="The column, or VIA's attribute, of labels."),
        option(
            "--multi-label",
            metavar="SEP",
            help="Make the label a list, cut at SEP. '' says that each cell is one class.",
        ),
        option("--mask-column", metavar="NAME", help="The column of mask paths or run lengths."),
        option("--split-column", metavar="NAME", help="The column of splits. Default: split."),
    ],
    "Records or arrays as a source, if tfrec guesses wrong": [
        *shared.OVERRIDES[:4],
        option("--source-dtype", metavar="DTYPE", help="The type of their raw pixels."),
    ],
    "Classes": [
        path(
            "--classes",
            metavar="FILE",
            help="Fix the class map: a list of names, a table, YAML, JSON, a .pbtxt or a manifest.",
        ),
        option(
            "--map-class", metavar="OLD=NEW", multiple=True, help="Rename or merge. Repeatable."
        ),
        option(
            "--keep-classes",
            metavar="A,B",
            multiple=True,
            help="Leave out the objects, or the samples, of all other classes.",
        ),
        option("--drop-classes", metavar="A,B", multiple=True, help="Leave out those of these."),
    ],
    "Boxes": [
        option(
            "--box-format",
            help="How the boxes are spelled. Default: the format's own way, "
            "or by a table's column names.",
        ),
        option(
            "--box-units",
            help="Pixels of the image or of the size that an annotation states, or fractions. "
            "Default: as the format and the boxes show.",
        ),
        option(
            "--bad-boxes", help="Clip, swap or drop them (default), or make the sample an error."
        ),
        flag("--polygons", help="Store each object's outline, or its turned box."),
        flag("--instance-masks", help="Store a PNG mask for each object."),
        option(
            "--min-box",
            type=float,
            metavar="PIXELS",
            help="Drop a box that ends up narrower or lower.",
        ),
        option(
            "--min-visible",
            type=float,
            metavar="F",
            help="Drop a box of which a tile or a crop leaves a smaller share.",
        ),
        flag("--keypoints", help="Take COCO's keypoint files, and not its instances."),
    ],
    "Masks": [
        path(
            "--masks",
            metavar="[SPLIT=]DIR",
            multiple=True,
            help="Masks (PNG, .npy, .mat) named like their images; or the base of the mask column.",
        ),
        option("--mask-name", metavar="TEMPLATE", help="How they are named, such as '{stem}_L'."),
        path(
            "--mask-colors",
            metavar="FILE",
            help="The class of each colour: CamVid's table, CVAT's, or CSV. "
            "Default: one that lies beside the masks.",
        ),
        option(
            "--map-mask",
            metavar="OLD=NEW",
            multiple=True,
            help="Change a value, a class or a colour R,G,B: 255=1. * is all other colours. "
            "Repeatable.",
        ),
        option(
            "--mask-edges",
            help="Of JPEG or smoothed masks: give each pixel the nearest value of --map-mask or "
            "--mask-colors, or keep all values.",
        ),
        flag("--scale-masks", help="Stretch a mask of another size over its image."),
        option(
            "--mat-key",
            metavar="VARIABLE",
            help="The mask in a .mat file: groundTruth.0.Segmentation.",
        ),
    ],
    "Choice and order": [
        *shared.SELECTION,
        option(
            "--shuffle/--no-shuffle",
            default=None,
            help="Shuffle across all shards. That is the default, except for one set of records.",
        ),
        shared.SEED,
        number("--limit", help="At most this many samples of each split."),
        *shared.SPLITTING,
    ],
    "Pixels": [
        option(
            "--encoding", help="keep (default) copies a valid JPEG or PNG. Arrays default to raw."
        ),
        number("--quality", help="Of JPEGs that are encoded. Default: 95."),
        option("--color", help="Default: keep; rgb for raw pixels from image files."),
        option("--exif", help="Turn photos upright (default), or leave them as stored."),
        option(
            "--dtype",
            metavar="DTYPE",
            help="Of raw pixels, such as uint8 or float32. Never rescales.",
        ),
        option("--mask-dtype", metavar="DTYPE", help="Of raw masks. Default: uint8."),
    ],
    "Size and transforms": [
        option("--resize", metavar="WxH|N", help="Give all images this size; see also --fit."),
        option("--tile", metavar="WxH|N", help="Cut each image into tiles, before the transforms."),
        option("--overlap", type=int, metavar="PIXELS", help="Of neighbouring tiles. Default: 0."),
        option(
            "--empty-tiles",
            type=float,
            metavar="F",
            help="Keep this share of the tiles that have no object. Default: 1.",
        ),
        option("--fit", help="How --resize treats the aspect ratio. Default: stretch."),
        option("--interpolation", help="Default: bilinear. Masks use nearest."),
        option(
            "-t",
            "--transform",
            "transforms",
            metavar="OP[=ARGS]",
            multiple=True,
            help="Repeatable, in order: resize=WxH, crop-or-pad=WxH, central-crop=F, "
            "random-crop=WxH, "
            "distorted-crop=F, flip-left-right[=P], flip-up-down[=P], transpose, "
            "brightness=D, contrast=F, "
            "saturation=F, hue=D (these four also take LO:HI), "
            "standardize[=imagenet|R,G,B:R,G,B], "
            "normalize=SCALE,OFFSET, "
            "subtract-mean=FILE[:VARIABLE]|R,G,B.",
        ),
        number(
            "--copies", help="Write this many differently augmented copies of each training sample."
        ),
    ],
    "Clips": [
        option("--fps", type=float, metavar="N", help="Take this many frames of each second."),
        number("--frames", help="Take this many frames of each clip."),
    ],
    "Layout": [
        option(
            "--schema", help="Default: detection with boxes, else simple. Records keep their keys."
        ),
        option("--rename", metavar="OLD=NEW", multiple=True, help="Rename a feature. Repeatable."),
        option(
            "--set", metavar="KEY=VALUE", multiple=True, help="Add a constant feature. Repeatable."
        ),
        option(
            "--only",
            metavar="KEY,KEY",
            multiple=True,
            help="Keep only these features, by their new names.",
        ),
        option("--without", metavar="KEY,KEY", multiple=True, help="Leave out these features."),
        path(
            "--join",
            metavar="TABLE",
            multiple=True,
            help="Replace or add features, or the label, from its rows. Repeatable.",
        ),
        option("--on", metavar="KEY", help="What --join matches. Default: the file name."),
    ],
    "Checks": [
        option(
            "--check",
            help="Decode each copied image (default; strict is the same), "
            "or only walk its structure.",
        ),
        option("--on-error", help="Stop at a bad sample (default), or list it in problems.jsonl."),
        number("--max-errors", help="Skip at most this many."),
        flag("--dry-run", help="Say what would be written, and write nothing."),
        shared.MAX_PIXELS,
    ],
}


@topical_command("convert", "source", shared.with_most_used(_MOST_USED, _TOPICS))
def command(options: dict[str, Any]) -> None:
    """Turn images, tables or annotations into records; change records.

    SOURCE is a folder, a file, a zip or tar, or a URL: class folders, CSV, COCO, YOLO and more.
    SPLIT=SOURCE names its split.

    \b
    Examples:
      tfrec convert photos/ -o out/ --resize 224 --split-ratio train=0.9,val=0.1
      tfrec convert train=train.csv val=val.csv --images photos/ -o out/
    """
    from tfrec_cli.ops.convert import command as operation

    console = Console(options)
    if sys.platform == "win32":
        options["source"] = [path for given in options["source"] for path in _expanded(given)]
    result = operation.run(operation.ConvertOptions(**options), console)
    lines = _lines(result, console.remedies, appends=options["append"])
    console.show(result, lines, is_summary=not result.dry_run)


def _lines(result: "ConvertResult", remedies: dict[str, str], *, appends: bool) -> Iterator[str]:
    first, *rest = summary_lines(result, "would write" if result.dry_run else "wrote", remedies)
    if result.up_to_date:
        yield first
        return
    if appends:
        there = (
            f", and left out {result.already_there:,} that it has" if result.already_there else ""
        )
        verb = "would add" if result.dry_run else "added"
        first = f"{verb} {plural(result.added, 'record')} to {result.out}{there}"
        first += f" ({result.records:,} in all)"
    layout = f"as the {result.schema} schema" if result.schema else "under their own keys"
    unannotated = (
        f"; {plural(result.unannotated, 'image')} without annotation" if result.unannotated else ""
    )
    yield from (
        first,
        f"  source    {result.kind}, {layout}{unannotated}",
        *rest,
    )
    if result.missing:
        yield f"  missing   {plural(len(result.missing), 'sample')} cannot be stored:"
        yield from (f"    {line}" for line in result.missing[:_MOST_MISSING_SHOWN])
        if len(result.missing) > _MOST_MISSING_SHOWN:
            yield "    and more, which --json lists"


def _expanded(argument: str) -> list[str]:
    """What a Unix shell would pass for it. Windows leaves that to the program."""
    import glob

    is_left = "**" in argument or os.path.exists(argument)
    return ([] if is_left else sorted(glob.glob(argument))) or [argument]

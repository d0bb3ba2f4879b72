"""Reading option values and table cells. The command line and the Python API share these."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, TypeVar

from tfrec_cli.core.errors import UsageError

T = TypeVar("T")
Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]
Splits = str | Iterable[str] | None
Colour = tuple[int, int, int]
ValueType = Literal["bytes", "int64", "float"]
VALUE_TYPES: dict[type, ValueType] = {int: "int64", float: "float", bytes: "bytes"}

DTYPES = (
    *("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"),
    *("float16", "float32", "float64"),
)
KINDS = ("image", "mask", "depth", "x", "y", "xy", "objects", "value")
CHOICES = {
    "--as": (
        "images",
        "jsonl",
        "npz",
        "mp4",
        "lerobot",
        "coco",
        "yolo",
        "yolo-obb",
        "voc",
        "parquet",
        "webdataset",
        "arrayrecord",
    ),
    "--bad-boxes": ("fix", "fail"),
    "--box-format": ("xywh", "xyxy"),
    "--box-units": ("image", "stated", "fractions"),
    "--check": ("decode", "structure", "strict"),
    "--code": ("tf", "torch"),
    "--color": ("keep", "rgb", "gray"),
    "--compression": ("none", "gzip", "zlib"),
    "--dtype": DTYPES,
    "--encoding": ("keep", "jpeg", "png", "raw"),
    "--executor": ("local", "ray"),
    "--exif": ("apply", "ignore"),
    "--fit": ("stretch", "crop", "pad", "inside"),
    "--interpolation": ("bilinear", "nearest", "bicubic", "area", "lanczos"),
    "--mask-dtype": DTYPES,
    "--mask-edges": ("snap", "keep"),
    "--namesakes": ("add", "skip"),
    "--on-error": ("fail", "skip"),
    "--schema": ("simple", "imagenet", "detection", "deeplab", "video", "rlds"),
    "--unannotated": ("keep", "skip", "fail"),
}
MAX_RECORD_SIZE = "512MB"
USUAL_MODEL = "facebook/dinov2-small"
MAX_PIXELS = 250_000_000
_HIGHEST_FRAME_RATE = 1000

# Leading zeros mark an identifier, such as 007, and a number would lose them.
INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]*)")
FLOAT = re.compile(
    r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|nan|NaN|-?inf"
)
PLAIN_ID = re.compile("[0-9]{1,100}")  # an image's id that stands for a number


def type_of_text(text: str) -> ValueType:
    if INTEGER.fullmatch(text):
        return "int64" if len(text) <= 20 and -(2**63) <= int(text) < 2**63 else "bytes"
    return "float" if FLOAT.fullmatch(text) else "bytes"


def is_number(text: str) -> bool:
    return type_of_text(text) != "bytes"


def choice(option: str, value: str, choices: Collection[str] = ()) -> str:
    """Check the value of `--fit`, or of the keyword `fit`, against CHOICES or the given ones."""
    choices = choices or CHOICES[f"--{option.removeprefix('--')}"]
    if value.lower() not in choices:
        raise UsageError(f'{option}: "{value}" is not one of {", ".join(choices)}')
    return value.lower()


def at_least(option: str, value: int | None, least: int) -> None:
    if value is not None and value < least:
        raise UsageError(f"{option} must be at least {least}, not {value}")


def checked_regex(option: str, text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, OverflowError) as error:
        advice = "; write .* for the shell's *" if text.startswith("*") else ""
        raise UsageError(f'{option}: "{text}" is no regular expression: {error}{advice}') from error


def frame_rate(fps: float | None) -> float | None:
    if fps is not None and not 0 < fps <= _HIGHEST_FRAME_RATE:
        raise UsageError(f"--fps must be above 0 and at most {_HIGHEST_FRAME_RATE}, not {fps:g}")
    return fps and float(fps)


def path(value: Path) -> str:
    """Inside tfrec, the parts of a path are divided by slashes, on Windows too.

    A file:// URL becomes its path.
    """
    text = os.fsdecode(value)
    if (rest := re.sub("^file://(localhost(?=/))?", "", text)) != text:
        from urllib.parse import unquote

        rest = rest[1:] if os.path.splitdrive(rest[1:])[0].endswith(":") else rest
        text = rest if os.path.exists(rest) else unquote(rest, errors="surrogateescape")
    return text.replace(os.sep, "/")


def paths(value: Paths) -> list[str]:
    many = [value] if isinstance(value, str | bytes | os.PathLike) else value
    return list(map(path, many))


def names(value: str | Iterable[str]) -> list[str]:
    """Read `a,b,c`, or several such lists."""
    groups = [value] if isinstance(value, str) else value
    return [name.strip() for group in groups for name in group.split(",") if name.strip()]


def assignments(option: str, value: str | Iterable[str] | Mapping[str, T]) -> dict[str, T | str]:
    """Read `KEY=VALUE` items, or take a mapping as it is."""
    if isinstance(value, Mapping):
        return dict(value)
    pairs: dict[str, T | str] = {}
    for item in [value] if isinstance(value, str) else value:
        key, equals, text = item.partition("=")
        if not key or not equals:
            raise UsageError(f'{option}: expected KEY=VALUE, not "{item}"')
        if key in pairs:
            raise UsageError(f'{option}: "{key}" is given twice')
        pairs[key] = text
    return pairs


def mask_changes(given: str | Iterable[str] | Mapping[str | int, str | int]) -> dict[str, str]:
    if not isinstance(given, Mapping):  # `1=0,2=1` is two changes, and `0,0,0=1` is one colour's
        items = [given] if isinstance(given, str) else given
        pairs = [one for item in items for one in re.findall(r"[^=]*=[^,]*,?|.+", item)]
        return mask_changes({**assignments("--map-mask", [p.rstrip(",") for p in pairs])})
    return {str(old).strip(): str(new).strip() for old, new in given.items()}


def byte_size(option: str, value: str | int) -> int:
    """Read `200MB` (decimal), `1.5GiB` (binary) or a bare number of bytes."""
    match = re.fullmatch(r"(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?", str(value).strip().lower())
    if match:
        power = " kmgt".index(match[2] or " ")
        if size := int(float(match[1]) * (1024 if match[3] else 1000) ** power):
            return size
    raise UsageError(f'{option}: expected a size such as 200MB or 1GiB, not "{value}"')


def dimensions(option: str, value: str | int | Sequence[int], form: str) -> tuple[int, ...]:
    """Read positive whole numbers separated by `x` or commas."""
    text = str(value) if isinstance(value, str | int) else ",".join(map(str, value))
    if not re.fullmatch(r"[1-9]\d*([x,][1-9]\d*){0,2}", text := text.lower().replace(" ", "")):
        raise UsageError(f'{option}: expected {form}, not "{value}"')
    return tuple(map(int, re.split("[x,]", text)))


def width_height(option: str, value: str | int | Sequence[int]) -> tuple[int, int]:
    sides = dimensions(option, value, "WxH, or N for a square")
    if len(sides) > 2:
        raise UsageError(f'{option}: expected WxH, or N for a square, not "{value}"')
    return sides[0], sides[-1]


def resize_step(resize: str | int | Sequence[int], fit: str) -> str:
    """`--resize` and `--fit` as a transform."""
    return "resize={}x{}:{}".format(*width_height("--resize", resize), fit)


def image_shape(value: str | Sequence[int]) -> tuple[int, int, int]:
    sides = dimensions("--shape", value, "H,W,C")
    if len(sides) < 2:
        raise UsageError(f'--shape: expected H,W,C, not "{value}"')
    return sides[0], sides[1], sides[2] if len(sides) == 3 else 1


def split_shares(value: str | Mapping[str, float]) -> dict[str, float]:
    """Read `train=0.8,val=0.2`."""
    pairs = assignments("--split-ratio", names(value) if isinstance(value, str) else value)
    try:
        shares = {split_name(name): float(share) for name, share in pairs.items()}
    except ValueError as error:
        raise UsageError(f"--split-ratio: expected train=0.8,val=0.2 ({error})") from error
    total = sum(shares.values())
    if not (abs(total - 1) <= 0.011 and min(shares.values()) > 0):
        raise UsageError(f"--split-ratio: shares must be above 0 and add up to 1, not {total:g}")
    return {name: share / total for name, share in shares.items()}


DEFAULT_SPLIT = "data"
HELD_OUT_SPLITS = ("val", "valid", "validation", "dev", "eval", "test")
USUAL_SPLITS = ("train", "trainval", *HELD_OUT_SPLITS)
ARCHIVE_SUFFIX = r"\.(?:zip|tar(?:\.(?:gz|bz2|xz|zst))?|tgz|tbz2?|txz)"
_LONG_SPLITS = {"training": "train", "testing": "test", "validate": "val"}


def split_name(name: str) -> str:
    """Check that a split's name can go into file names, and lowercase the usual ones."""
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise UsageError(f'"{name}" cannot name a split: use letters, digits, "_", "-" and "."')
    return name.lower() if name.lower() in USUAL_SPLITS else name


def as_split(name: str) -> str:
    """The split for a name that another tool has given to a part of its data."""
    return split_of_folder(name) or re.sub(r"^\W|[^\w.-]", "_", name)


def without_archive_suffix(name: str) -> str:
    return re.sub(rf"(?i)(?<=[^/]){ARCHIVE_SUFFIX}$", "", name)


def is_archive_name(name: str) -> bool:
    return without_archive_suffix(name) != name


def split_of_folder(name: str) -> str | None:
    """The split that a folder such as `Train`, `val2017` or `test.zip` stands for."""
    word = re.sub(r"[-_]?(\d+|set|data|images)$", "", without_archive_suffix(name).lower())
    word = _LONG_SPLITS.get(word, word)
    return word if word in USUAL_SPLITS else None


def split_of_file(name: str) -> str | None:
    """The split in a file name such as `instances_val2017.json`, if it holds exactly one."""
    words = {_LONG_SPLITS.get(word, word) for word in re.findall("[a-z]+", name.lower())}
    found = words.intersection(USUAL_SPLITS)
    return found.pop() if len(found) == 1 else None


def splits_among(names: Iterable[str]) -> dict[str, str]:
    """The first names that differ only in a split, as `seg_train` and `seg_test` do, by split."""
    groups: dict[tuple[str, ...], dict[str, str]] = {}
    for name in names:
        if split := split_of_file(name):
            words = re.findall(r"[a-z]+", name.lower())
            others = tuple(word for word in words if not split_of_file(word))
            groups.setdefault(others, {}).setdefault(split, name)
    return next((group for group in groups.values() if len(group) > 1), {})


def is_held_out(split: str) -> bool:
    return split_of_file(split) in HELD_OUT_SPLITS


def is_training(split: str) -> bool:
    return split_of_file(split) in ("train", "trainval")

"""What a YOLO set says of itself: Ultralytics' data.yaml, darknet's obj.data, or loose lists."""

import re
from typing import Any, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError, TfrecError, Way
from tfrec_cli.core.text import some_of
from tfrec_cli.features.skeleton import MOST_POINTS, Skeleton
from tfrec_cli.sources.classes import whole_number
from tfrec_cli.sources.files.survey import FILES_PEEKED, HEAD_SIZE, Survey, as_ascii, split_of_stem
from tfrec_cli.sources.formats.yolo.classnames import LISTS, ClassNames, class_names, read_list
from tfrec_cli.sources.formats.yolo.masks import ClassMasks
from tfrec_cli.sources.kind import Source
from tfrec_cli.storage.textfiles import read_lines, read_text

_MOST_WAYS = 4
_NOTHING = ("", "null", "Null", "NULL", "None", "~")


class SplitPath(NamedTuple):
    """A folder of one split's images, or a file that lists them."""

    split: str
    spelling: str
    path: str | None  # None if it is not there


class PoseFormat(NamedTuple):
    """What `kpt_shape`, `kpt_names` and `flip_idx` say."""

    numbers_each: int
    usual: Skeleton
    by_class: dict[int, Skeleton]


class YoloConfig(NamedTuple):
    """The splits and class names of a YOLO set."""

    path: str  # of the file, or of the folder if there is none
    survey: Survey  # of the folder that its paths start from
    parts: list[SplitPath]
    classes: ClassNames
    poses: PoseFormat | None
    task: str  # by its own word
    masks: ClassMasks | None


def yolo_configs(survey: Survey) -> list[str]:
    """The topmost files that name classes. A model's YAML has `nc` too, but no `train`."""
    for depth in (0, 1):
        paths = survey.files(".yaml", ".yml", ".data", depth=depth)[:FILES_PEEKED]
        if configs := [path for path in paths if _is_yolo_config(storage.read(path, HEAD_SIZE))]:
            return configs
    return []


def _is_yolo_config(head: bytes) -> bool:
    lines = as_ascii(head).splitlines()
    keys = {m[1] for line in lines if (m := re.match(rb"\W*(names|nc|train)\W*[:=]", line))}
    return b"names" in keys or keys == {b"nc", b"train"}


def read_config(source: Source) -> YoloConfig:
    paths = yolo_configs(source.survey) if source.is_dir else [source.path]
    if len(paths) > 1:
        raise TfrecError(
            f"{source.path}: several files describe the set ({some_of(paths)})",
            ways=[Way(f"to read {one}", {"source": [one]}) for one in paths[:_MOST_WAYS]],
        )
    encoding = source.options.text_encoding
    path = paths[0] if paths else source.path
    root = storage.parent(path) if paths else path
    survey = source.survey if root == source.path else Survey(root, source.excluded)
    settings = _load(path, encoding) if paths else _loose_lists(survey)
    base = next(iter(_spellings(settings.get("path"))), "")
    parts = [
        SplitPath(split, spelling, _resolve(root, base, spelling))
        for key, value in settings.items()
        for spelling in _spellings(value)
        if (split := _split_named(key, spelling)) and settings.keys() & set(values.USUAL_SPLITS)
    ]
    classes = class_names(
        *_stated_names(settings.get("names", ""), path, survey, source), survey, source
    )
    source.used(*paths)
    poses = _pose_format(settings, path) if "kpt_shape" in settings else None
    has_masks = settings.get("masks_dir") or settings.get("label_mapping")
    wants_boxes = source.options.asks_for_outlines or source.options.schema == "detection"
    masks = ClassMasks.of(settings, classes.names, path) if has_masks and not wants_boxes else None
    return YoloConfig(path, survey, parts, classes, poses, str(settings.get("task", "")), masks)


def _split_named(key: str, spelling: str) -> str | None:
    """CVAT gives a subset of any name its key and its list, and tfrec its folder."""
    if key in values.USUAL_SPLITS:
        return key
    is_own = re.fullmatch(
        rf"(data/)?{re.escape(key)}\.txt|images/{re.escape(key)}", spelling.lower()
    )
    if not is_own or key == "names":
        return None
    return values.DEFAULT_SPLIT if key == "default" else values.as_split(key)


def _pose_format(settings: dict[str, Any], path: str) -> PoseFormat:
    shape = [whole_number(side) or 0 for side in _spellings(settings["kpt_shape"])]
    if len(shape) != 2 or not 0 < shape[0] <= MOST_POINTS or shape[1] not in (2, 3):
        raise TfrecError(
            f"{path}: kpt_shape must be [POINTS, 2 or 3], up to {MOST_POINTS:,} points"
        )
    named, flip_idx = settings.get("kpt_names") or {}, _spellings(settings.get("flip_idx"))
    lists = named if isinstance(named, dict) else {"all": named}
    if any(len(_spellings(names)) != shape[0] for names in lists.values()):
        raise TfrecError(f"{path}: kpt_names must give {shape[0]} names for each class")
    try:
        by_class = {int(n): Skeleton.of(lists[n], flip_idx) for n in lists if n.isdecimal()}
        usual = Skeleton.of(lists.get("all", range(shape[0])), flip_idx)
    except SampleError as error:
        raise TfrecError(f"{path}: {error}") from error
    return PoseFormat(shape[1], usual, by_class)


def _load(path: str, encoding: str | None) -> dict[str, Any]:
    if storage.suffix_of(path) == ".data":
        pairs = (line.partition("=") for line in read_lines(path, encoding))
        return {key.strip().lower(): value.strip() for key, _, value in pairs}
    if storage.suffix_of(path) == ".txt":
        return {split_of_stem(path) or "train": storage.name_of(path)}
    import yaml  # every folder is looked at by this module, and few have YAML

    try:
        # This loader makes only strings, lists and maps: nothing is run, and "no" stays a name.
        settings = yaml.load(read_text(path, encoding), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise TfrecError(f"{path}{line}: not valid YAML: {error.problem}") from error
    except RecursionError as error:
        raise TfrecError(f"{path}: YAML that is nested too deeply") from error
    except yaml.YAMLError as error:
        raise TfrecError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(settings, dict):
        raise TfrecError(f"{path}: expected keys such as train, val and names")
    return {key.lower(): value for key, value in settings.items()}


def _loose_lists(survey: Survey) -> dict[str, Any]:
    """With no configuration, train.txt and its like at the top still say what the splits are."""
    lists = survey.files(".txt", depth=0)
    return {
        storage.stem_of(path).lower(): storage.name_of(path) for path in lists if _is_split(path)
    }


def _is_split(path: str) -> bool:
    return storage.stem_of(path).lower() in values.USUAL_SPLITS


def _spellings(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    texts = [item for item in items if isinstance(item, str) and item not in _NOTHING]
    return [text.replace("\\", "/") for text in texts]


def _resolve(root: str, base: str, spelling: str) -> str | None:
    """Find a path that was written for another machine or another working folder."""
    parts = [part for part in spelling.split("/") if part not in ("", ".", "..")]
    candidates = []
    if base:
        own_name = storage.name_of(base.rstrip("/"))
        candidates += [storage.join(root, base, spelling), storage.join(root, own_name, spelling)]
    # Roboflow says `../train/images` for a folder beside the file.
    candidates += [storage.join(root, *parts), storage.join(root, spelling)]
    tails = [parts[start:] for start in range(1, len(parts))]
    # A bare `images` could be any split's.
    candidates += [storage.join(root, *t) for t in tails if len(t) > 1 or _is_telling(t[0])]
    found = (path for path in candidates if storage.is_dir(path) or storage.is_file(path))
    return next(found, None) or _in_any_case(root, parts)


def _in_any_case(root: str, parts: list[str]) -> str | None:
    """On Windows and macOS, `Train/Images` finds `train/images`."""
    path = root
    for part in parts:
        folders, files = storage.reader_for(path).entries(path)
        matches = [name for name in folders + files if name.casefold() == part.casefold()]
        if len(matches) != 1:
            return None
        path = storage.join(path, matches[0])
    return path


def _is_telling(name: str) -> bool:
    return bool(values.split_of_folder(name) or storage.suffix_of(name))


def _stated_names(
    names: Any, path: str, survey: Survey, source: Source
) -> tuple[dict[int, str], str]:
    """Those that the configuration has or points to, and their file."""
    if isinstance(names, str):
        if not (spellings := _spellings(names)):
            return {}, path
        if named := _resolve(survey.root, "", spellings[0]):
            return read_list(named, source), named
        if not survey.files(*LISTS):
            raise TfrecError(f'{path}: names is "{names:.80}", which is neither a list nor a file')
        return {}, path
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    numbered = {}
    for key, name in pairs:
        number = whole_number(key)
        if number is None or not isinstance(name, str) or not name:
            raise TfrecError(f"{path}: names must be a list of names, or a map from ids to names")
        numbered[number] = name
    return numbered, path

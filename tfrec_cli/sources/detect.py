"""Recognising the kind of a source. Where two readings are plausible, neither is chosen."""

import re
from itertools import islice

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.text import some_of
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources import folders
from tfrec_cli.sources.source import Source
from tfrec_cli.sources.survey import IMAGE_FOLDER, Survey

_PEEK = 1 << 16
_ARRAY_NAME = re.compile(r"(\.np[yz]|[-.]idx\d?(-\w+)?(\.gz)?|-ubyte(\.gz)?)$", re.IGNORECASE)
_COCO_KEY = re.compile(rb'"(images|annotations)"\s*:\s*\[')
_COCO_PREAMBLE = re.compile(rb'"(categories|licenses)"\s*:\s*\[')
_YOLO_ROW = re.compile(rb"\W*\d[\d.e+]*([ \t]+-?[\d.][\d.,e+-]*){4}")
_FILES_PEEKED = 200
_NOT_A_TABLE = re.compile(r"readme|licen[cs]e|class|sample_?sub|problems", re.IGNORECASE)
# The likeliest first: the original, labelme's older name, and DeepLab's two.
_VOC_MASK_FOLDERS = [f"segmentationclass{ending}" for ending in ("", "png", "raw", "aug")]
_NOT_INSTANCES = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_")
_MASK_FOLDER = re.compile(r"mask|label|annot|seg|trimap|ground.?truth|^gt$", re.IGNORECASE)
_ONLY_FOR = {
    **dict.fromkeys(("columns", "image_column", "label_column", "mask_column"), ("table",)),
    "split_column": ("table",),
    "box_format": ("table", "coco", "voc"),
    **dict.fromkeys(("labels", "shape"), ("arrays",)),
    "label_regex": ("filenames",),
    "images": ("table", "coco", "voc", "yolo"),
    "instance_masks": ("coco", "yolo", "table"),
    "masks": ("folders", "filenames", "table", "coco", "voc", "yolo"),
}


def kind_of(source: Source) -> str:
    options = source.options
    used = {name: kinds for name, kinds in _ONLY_FOR.items() if getattr(options, name)}
    if options.from_:
        kind = values.choice("--from", options.from_, values.SOURCE_KINDS)
    elif implied := [kinds[0] for kinds in used.values() if len(kinds) == 1]:
        kind = implied[0]
    else:
        kind = _kind_of_folder(source) if source.is_dir else _kind_of_file(source.path)
    for name, kinds in used.items():
        if kind not in kinds:
            option = "--" + name.replace("_", "-")
            raise UsageError(f"{option} does not apply to {source.path}, which is read as {kind}")
    return kind


def _kind_of_file(path: str) -> str:
    suffix = storage.suffix_of(path)
    if _ARRAY_NAME.search(path):
        return "arrays"
    if suffix in (".csv", ".tsv", ".jsonl", ".ndjson", ".txt", ".lst", ".list"):
        return "voc" if "/ImageSets/" in storage.absolute(path) else "table"
    if suffix == ".json":
        return "coco" if _is_coco(path) else "table"
    if kind := {".yaml": "yolo", ".yml": "yolo", ".data": "yolo", ".xml": "voc"}.get(suffix):
        return kind
    if is_image_name(path):
        return "folders"
    advice = {
        **dict.fromkeys((".zip", ".tar", ".tgz", ".gz", ".rar", ".7z"), "unpack it first"),
        **dict.fromkeys((".xlsx", ".xls", ".ods", ".parquet"), "save it as CSV"),
        **dict.fromkeys((".pkl", ".pickle", ".p"), "pickles are never read; save it as .npz"),
        **dict.fromkeys((".tfrecord", ".record", ".tfrec"), "records go to tfrec shard"),
    }.get(suffix, f"name its kind with --from {'|'.join(values.SOURCE_KINDS)}")
    raise TfrecError(f"{path}: not a kind of source that tfrec knows; {advice}")


def _kind_of_folder(source: Source) -> str:
    survey = source.survey
    evidence = {
        "yolo": yolo_configs(survey) or _yolo_labels(survey),
        "coco": coco_files(survey),
        "voc": voc_files(survey) or voc_mask_folders(survey),
        "table": table_files(survey),
        "arrays": [] if survey.images else array_files(survey),
    }
    if evidence["yolo"] or evidence["voc"] or evidence["coco"]:  # they bring lists of their own
        evidence["table"] = [path for path in evidence["table"] if not path.endswith(".txt")]
    found = {kind: storage.name_of(paths[0]) for kind, paths in evidence.items() if paths}
    if not found:
        return _kind_of_plain_folder(source)
    describes_itself = found.get("table", "").startswith("metadata.")
    classes = set().union(*folders.class_folders(source).values())
    if list(found) == ["table"] and not describes_itself and _could_be_classes(classes):
        found["folders"] = some_of(sorted(classes), 3)
    if len(found) > 1:
        readings = " or as ".join(f"{kind} ({sign})" for kind, sign in found.items())
        raise TfrecError(f"{source.path} can be read as {readings}; choose with --from")
    return next(iter(found))


def _could_be_classes(names: set[str]) -> bool:
    special = (values.split_of_folder(name) or IMAGE_FOLDER.fullmatch(name) for name in names)
    return len(names) > 1 and not any(special)


def _kind_of_plain_folder(source: Source) -> str:
    survey, path = source.survey, source.path
    if not survey.images:
        seen = f" (it holds {some_of(survey.others, 3)})" if survey.others else ""
        raise TfrecError(f"{path}: no images, tables, arrays or annotations found{seen}")
    by_split = folders.class_folders(source)
    classes = set().union(*by_split.values())
    if not source.options.masks and (pair := _images_with_masks(survey, classes)):
        raise TfrecError(
            f"{path} can be read as class folders or as images with masks ({pair}); "
            "choose with --from folders, or with --masks DIR"
        )
    if classes and (sidecar := _annotations_beside_images(survey)):
        raise TfrecError(
            f"{path} can be read as class folders or as images with annotations ({sidecar}); "
            "choose --from folders, or export the annotations as COCO, Pascal VOC or YOLO"
        )
    if not classes:
        return "filenames" if _has_labels_in_names(survey) else "folders"
    if splits := sorted(filter(values.split_of_folder, classes)):
        raise TfrecError(
            f'{path} can be read as class folders or as splits, because of "{splits[0]}"; '
            "choose with --from folders, or name each split as SPLIT=PATH"
        )
    if len(classes) == 1 and not source.options.masks:
        top, name = next((top, min(names)) for top, names in by_split.items() if names)
        raise TfrecError(
            f'{path} can be read as one class, "{name}", or as one folder too high; '
            f"give {storage.join(path, top, name)} as the source, or choose --from folders"
        )
    return "folders"


def _images_with_masks(survey: Survey, classes: set[str]) -> str | None:
    if any(map(IMAGE_FOLDER.fullmatch, classes)) and any(map(_MASK_FOLDER.search, classes)):
        return some_of(sorted(classes), 3)
    seen: dict[tuple[str, ...], str] = {}
    for folder, (_, names) in survey.images.items():
        stems = tuple(map(storage.stem_of, names))
        marked = [name for name in names if storage.stem_of(name).endswith("_mask")]
        if marked and survey.images[folder].total > len(marked):
            plain = storage.stem_of(marked[0]).removesuffix("_mask")
            if plain in stems or len(names) < survey.images[folder].total:
                return f"{folder}/{marked[0]}".lstrip("/")
        twin = seen.setdefault(stems, folder)
        if twin != folder:
            suffixes = [set(map(storage.suffix_of, survey.images[f].names)) for f in (twin, folder)]
            if len(stems) > 1 and {".png"} in suffixes and not suffixes[0] & suffixes[1]:
                return f"{twin} and {folder} hold the same names"
    return None


def _has_labels_in_names(survey: Survey) -> bool:
    for _, names in survey.images.values():
        matches = [re.fullmatch(r"([^\W\d][^.]*)\.\d+\.\w+", name) for name in names]
        if all(matches) and len({match[1] for match in matches if match}) > 1:
            return True
    return False


def _annotations_beside_images(survey: Survey) -> str | None:
    """A file of an unknown format that is named after an image, if many images have one."""
    sampled = {
        storage.join(folder, storage.stem_of(name))
        for folder, (_, names) in survey.images.items()
        for name in names
    }
    sidecars = (path for path in survey.others if path.lower().endswith((".json", ".xml", ".txt")))
    beside = [path for path in sidecars if path.rpartition(".")[0] in sampled]
    return beside[0] if len(beside) > len(sampled) / 2 else None


def yolo_configs(survey: Survey) -> list[str]:
    """The topmost files that name classes. A model's YAML has `nc` too, but no `train`."""
    for depth in (0, 1):
        paths = survey.files(".yaml", ".yml", ".data", depth=depth)[:_FILES_PEEKED]
        if configs := [path for path in paths if _is_yolo_config(storage.read(path, _PEEK))]:
            return configs
    return []


def _is_yolo_config(head: bytes) -> bool:
    keys = set(re.findall(rb"(?m)^\W*(names|nc|train)\W*[:=]", head))
    return b"names" in keys or keys == {b"nc", b"train"}


def has_yolo_rows(path: str) -> bool:
    return _YOLO_ROW.match(storage.read(path, _PEEK)) is not None


def _yolo_labels(survey: Survey) -> list[str]:
    """The first text file that is named after an image and holds a class and four numbers."""
    stems = {storage.stem_of(name) for _, names in survey.images.values() for name in names}
    named = [path for path in survey.files(".txt") if storage.stem_of(path) in stems]
    return list(islice(filter(has_yolo_rows, named[:_FILES_PEEKED]), 1))


def _is_coco(path: str) -> bool:
    head = storage.read(path, _PEEK)
    text = head.replace(b"\0", b"")  # UTF-16 too, so that its error names the encoding
    if not text.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").startswith(b"{"):
        return False
    # Categories alone are Label Studio's notes.json, unless the file goes on past them.
    return bool(_COCO_KEY.search(text) or (len(head) == _PEEK and _COCO_PREAMBLE.search(text)))


def coco_files(survey: Survey) -> list[str]:
    """The files with instances, or if there are none, with keypoints, which have boxes too."""
    paths = survey.files(".json", depth=2)
    instances = [path for path in paths if not storage.name_of(path).startswith(_NOT_INSTANCES)]
    keypoints = [path for path in paths if storage.name_of(path).startswith("person_keypoints_")]
    return list(filter(_is_coco, instances[:_FILES_PEEKED])) or list(filter(_is_coco, keypoints))


def voc_files(survey: Survey) -> list[str]:
    paths = survey.files(".xml")
    heads = (storage.read(path, _PEEK).replace(b"\0", b"") for path in paths[:_FILES_PEEKED])
    return paths if any(b"<annotation" in head.lower() for head in heads) else []


def voc_mask_folders(survey: Survey) -> list[str]:
    """The folders of class masks: one, or one for each year of a VOCdevkit."""
    for wanted in _VOC_MASK_FOLDERS:
        matches = (re.match(rf"(?i)(.*/|){wanted}(?=/|$)", folder) for folder in survey.images)
        if folders := sorted({match[0] for match in matches if match}):
            return [storage.join(survey.root, folder) for folder in folders]
    return []


def array_files(survey: Survey) -> list[str]:
    return [path for path in survey.files("", depth=1) if _ARRAY_NAME.search(path)]


def table_files(survey: Survey) -> list[str]:
    """Hugging Face's and Roboflow's own tables, else those at the top that are about images."""
    tables = survey.files(".csv", ".tsv", ".jsonl", depth=1)
    if described := [p for p in tables if storage.stem_of(p) in ("metadata", "_annotations")]:
        return described
    stems = {storage.stem_of(name) for _, names in survey.images.values() for name in names}
    at_top = survey.files(".csv", ".tsv", ".jsonl", ".txt", depth=0)
    tables = [path for path in at_top if not _NOT_A_TABLE.match(storage.name_of(path))]
    if not survey.images:
        return [path for path in tables if not path.endswith(".txt")]
    return [path for path in tables if _is_about_images(path, stems)]


def _is_about_images(path: str, stems: set[str]) -> bool:
    lines = storage.read(path, _PEEK).replace(b"\0", b"").decode(errors="replace").splitlines()
    rows = [re.split(r'[\s,;|"]+', line) for line in lines if line.strip()]
    if sum(any(map(is_image_name, row)) for row in rows) > len(rows) / 3:
        return True
    return not path.endswith(".txt") and any(map(stems.intersection, rows))

"""YOLO: a data.yaml as Ultralytics and Roboflow write it, and a text file for each image."""

import json
import posixpath
import re
from collections.abc import Iterator
from typing import Any

import yaml

from tfrec_cli import storage, values
from tfrec_cli.errors import SampleError, TfrecError
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sample import Box, Sample
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.classes import whole_number
from tfrec_cli.sources.detect import yolo_configs
from tfrec_cli.sources.locate import Locator
from tfrec_cli.sources.source import Source, path_for
from tfrec_cli.sources.survey import walk
from tfrec_cli.storage.textfiles import decode, read_lines, read_text
from tfrec_cli.text import some_of

_PATHS_TRIED = 50


def read(source: Source, catalog: Catalog) -> None:
    catalog.expect_boxes("yolo", relative=True)
    root = source.path if source.is_dir else storage.parent(source.path)
    configs = yolo_configs(source.survey) if source.is_dir else [source.path]
    if len(configs) > 1:
        raise TfrecError(f"{root}: give one of {some_of(configs)} as the source")
    config = _load(configs[0], source) if configs else {}
    for number, name in _class_names(config, configs, source).items():
        catalog.name_class(number, name, configs[0] if configs else root)

    parts = [
        (key, entry)
        for key in config
        if key in values.USUAL_SPLITS
        for entry in _listed(config[key])
    ]
    if not parts:
        for folder in source.survey.images if source.is_dir else ():
            paths = _images_in(storage.join(root, folder), source, deep=False)
            _read_images(source.split_within(folder), paths, root, config, source, catalog)
    if source.split and any(key == source.split for key, _ in parts):
        parts = [(key, entry) for key, entry in parts if key == source.split]
    for key, entry in parts:
        split = source.split or key
        place = path_for(source.options.images, split) or _resolve(
            root, str(config.get("path") or ""), entry
        )
        if place is None:
            catalog.note(f'{configs[0]}: passed over {key}, because "{entry}" is not there')
        elif storage.is_dir(place):
            _read_images(split, _images_in(place, source, deep=True), root, config, source, catalog)
        else:
            _read_images(
                split, _images_listed(place, split, source, catalog), root, config, source, catalog
            )


def _load(path: str, source: Source) -> dict[str, Any]:
    try:
        # This loader makes only strings, lists and maps: nothing is run, and "no" stays a name.
        config = yaml.load(read_text(path, source.options.text_encoding), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise TfrecError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(config, dict):
        raise TfrecError(f"{path}: expected keys such as train, val and names")
    return {str(key).lower(): value for key, value in config.items()}


def _listed(entry: Any) -> list[str]:
    entries = entry if isinstance(entry, list) else [entry]
    return [e for e in entries if isinstance(e, str) and e not in ("", "null", "~")]


def _class_names(config: dict[str, Any], configs: list[str], source: Source) -> dict[int, str]:
    names = config.get("names")
    if names is None:
        files = source.survey.files("classes.txt", ".names") if source.is_dir else []
        return dict(enumerate(read_lines(files[0], source.options.text_encoding))) if files else {}
    pairs = (
        names.items()
        if isinstance(names, dict)
        else enumerate(names if isinstance(names, list) else [None])
    )
    numbered = {whole_number(key): name for key, name in pairs}
    if None in numbered or not all(isinstance(name, str) for name in numbered.values()):
        raise TfrecError(f"{configs[0]}: names must be a list of names, or a map from ids to names")
    return {number: str(name) for number, name in numbered.items() if number is not None}


def _resolve(root: str, base: str, entry: str) -> str | None:
    """Exports say `../train/images` for a folder beside the file, so that is tried first."""
    entry = entry.replace("\\", "/")
    parts = [part for part in entry.split("/") if part not in ("", ".", "..")]
    candidates = [
        storage.join(root, base.replace("\\", "/"), entry) if base else "",
        storage.join(root, *parts),
        storage.join(root, entry),
        *(storage.join(root, *parts[start:]) for start in range(1, len(parts) - 1)),
    ]
    return next((p for p in candidates if p and (storage.is_dir(p) or storage.is_file(p))), None)


def _images_in(folder: str, source: Source, *, deep: bool) -> Iterator[str]:
    for inner, names in walk(folder, source.excluded):
        yield from (storage.join(folder, inner, name) for name in filter(is_image_name, names))
        if not deep:
            return


def _images_listed(path: str, split: str, source: Source, catalog: Catalog) -> Iterator[str]:
    lines = read_lines(path, source.options.text_encoding)
    locator = Locator(catalog.files, path, split, None, lines[:_PATHS_TRIED])
    for line in lines:
        try:
            yield locator.find(line).path
        except SampleError as error:
            catalog.reject(error, line, path)


def _read_images(
    split: str,
    paths: Iterator[str],
    root: str,
    config: dict[str, Any],
    source: Source,
    catalog: Catalog,
) -> None:
    def fetch(pair: tuple[str, str | None]) -> tuple[str, str | None, bytes]:
        return *pair, storage.read(pair[1]) if pair[1] else b""

    pairs = ((path, _label_file(path, catalog)) for path in paths)
    for path, labels, data in storage.store_for(root).overlap(fetch, pairs):
        sample = Sample(
            posixpath.relpath(path, root), catalog.listed_file(path), origin=labels or ""
        )
        if not sample.image:
            continue
        boxes = []
        for line, text in enumerate(
            decode(data, labels or "", source.options.text_encoding).splitlines(), 1
        ):
            try:
                if text.strip():
                    boxes.append(_box(text, catalog.names, has_keypoints="kpt_shape" in config))
            except SampleError as error:
                catalog.reject(error, path, f"{labels}:{line}")
                break
        else:
            if labels or catalog.keeps_unannotated(sample, "it has no label file", default="keep"):
                catalog.add(split, sample._replace(boxes=tuple(boxes)))


def _label_file(image: str, catalog: Catalog) -> str | None:
    beside = f"{posixpath.splitext(image)[0]}.txt"
    parallel = re.sub(r"^(.*/|)(?:images|JPEGImages)/", r"\1labels/", beside, flags=re.IGNORECASE)
    return next((path for path in (parallel, beside) if catalog.files.stat(path)), None)


def _box(text: str, names: dict[int, str], *, has_keypoints: bool) -> Box:
    first, *rest = text.split()
    number = whole_number(first)
    try:
        numbers = [float(word.replace(",", ".")) for word in rest]
    except ValueError:
        numbers = []
    numbers = numbers[:4] if has_keypoints or len(numbers) == 5 else numbers  # a fifth is a score
    if number is None or len(numbers) < 4 or len(numbers) % 2:
        raise SampleError(
            f'expected a class id and a box or a polygon, not "{text[:60]}"', "bad-box"
        )
    if names and number not in names:
        raise SampleError(f"the class {number} is not among the {len(names)} names", "bad-box")
    if len(numbers) == 4:
        x, y, width, height = numbers
        return Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2, number)
    across, down = numbers[::2], numbers[1::2]
    return Box(
        min(across), min(down), max(across), max(down), number, outline=json.dumps([numbers])
    )

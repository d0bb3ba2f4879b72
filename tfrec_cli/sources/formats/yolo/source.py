"""YOLO: a text file for each image, with a row for each object."""

import posixpath
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import islice

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.errors import SampleError, TfrecError, Way
from tfrec_cli.core.sample import IMAGE, MASK, BoxFormat, Sample
from tfrec_cli.core.text import as_text, plural, some_of
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources.annotations.boxfields import declare_boxes, object_fields
from tfrec_cli.sources.check.perimage import ways_to_yolo_rows
from tfrec_cli.sources.files.locate import (
    PATHS_TRIED,
    UPLOAD_PREFIX,
    Locator,
    MissingFile,
    rejection,
)
from tfrec_cli.sources.files.survey import (
    FILES_PEEKED,
    HEAD_SIZE,
    IMAGE_FOLDER,
    Survey,
    is_junk,
    split_of_stem,
    walk,
)
from tfrec_cli.sources.formats.dota import DotaSource
from tfrec_cli.sources.formats.kitti import KittiSource
from tfrec_cli.sources.formats.labelstudio.tasks import cleaned_name
from tfrec_cli.sources.formats.yolo.config import SplitPath, read_config, yolo_configs
from tfrec_cli.sources.formats.yolo.labelrows import RowReader
from tfrec_cli.sources.formats.yolo.masks import ClassMasks
from tfrec_cli.sources.kind import (
    OUTLINE_OPTIONS,
    ClassName,
    Declaration,
    Found,
    Match,
    Source,
    SourceKind,
    Unannotated,
)
from tfrec_cli.storage.textfiles import read_lines

_YOLO_ROW = re.compile(rb"\W*\d[\d.e+]*([ \t]+-?[\d.][\d.,e+-]*){4}")
_LABEL_FOLDER = re.compile(r"labels?|annotations?|yolo.*|txts?", re.IGNORECASE)


class YoloSource(SourceKind):
    """A YOLO folder, or its data.yaml or obj.data."""

    options = ("box_format", "images", *OUTLINE_OPTIONS, "keypoints", "masks", "pair")
    borrows = ("labels",)

    def recognise(self, source: Source) -> Match | None:
        if source.is_dir:
            configs, labels = yolo_configs(source.survey), _yolo_labels(source.survey)
            # Roboflow gives DOTA's labels a data.yaml.
            if configs and not labels and DotaSource.label_files(source.survey):
                return None
            if source.options.images and not source.survey.images:
                labels = _first_with_rows(source.survey.files(".txt"))
            for folder in filter(storage.is_dir, source.options.labels.paths):
                labels = labels or _first_with_rows(Survey(folder, frozenset()).files(".txt"))
            return Match.by_first(configs or labels)
        is_config = storage.suffix_of(source.path) in (".yaml", ".yml", ".data")
        return Match(source.path) if is_config else None

    def read(self, source: Source) -> Iterator[Found]:
        if absent := [one for one in source.options.labels.paths if not storage.is_dir(one)]:
            raise TfrecError(f"{absent[0]}: no such folder")
        return _Reader(source).read()


def _has_yolo_rows(path: str) -> bool:
    head = storage.read(path, HEAD_SIZE)
    first = as_text(b"".join(head.splitlines()[:1])).strip("\ufeff \r")
    return bool(_YOLO_ROW.match(head)) and not (
        DotaSource.is_row(first) or KittiSource.is_row(first)
    )


def _lists_images(path: str) -> bool:
    first = as_text(storage.read(path, HEAD_SIZE)).strip().splitlines()[:1]
    return all(is_image_name(line.strip()) for line in first)


def _yolo_labels(survey: Survey) -> list[str]:
    """The first text file that is named after an image and holds a class and four numbers."""
    stems = survey.image_stems()
    named = [path for path in survey.files(".txt") if storage.stem_of(path) in stems]
    return _first_with_rows(named)


def _first_with_rows(paths: list[str]) -> list[str]:
    return list(islice(filter(_has_yolo_rows, paths[:FILES_PEEKED]), 1))


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source, self._config = source, read_config(source)
        self._root = self._config.survey.root
        self._label_folders: dict[str, list[str]] = {}  # by image folder
        self._mirrored = cache(_mirrored)
        self._images_read: Counter[str] = Counter()  # by folder
        self._labels_read: set[str] = set()
        self._unlabelled: dict[str, tuple[str, str]] = {}  # an image and its split, by stem
        self._rows = RowReader(source, self._config)
        self._hashes: dict[str, array[int]] = defaultdict(lambda: array("q"))  # of images' paths

    def read(self) -> Iterator[Found]:
        config, source = self._config, self._source
        for number, name in (config.masks or config.classes).names.items():
            yield ClassName(number, name, config.path)
        parts, is_there = config.parts, source.options.images or any(p.path for p in config.parts)
        if parts and not is_there and config.survey.images:
            source.note(
                f"{config.path}: none of its paths is there, so the folders give the splits"
            )
            parts = []
        named = [part for part in parts if part.split == source.split]
        for part in sorted(named or parts, key=lambda part: part.split != "train"):
            yield from self._read_part(part)
        if not parts:
            top = source.options.images.for_split(source.split or "") or self._root
            for inner, names in walk(top, source.excluded):
                yield from self._read_folder(
                    source.split_within(inner), storage.join(top, inner), names
                )
        elif not named:
            self._note_other_images()
        self._pass_over_other_files()
        if config.masks:
            yield Declaration(MASK, config.masks.format)
            return
        box_format = BoxFormat(source.options.box_format or "yolo", not self._rows.in_pixels)
        yield from declare_boxes(source, box_format)
        self._rows.refuse_poses()
        self._refuse_unread_labels()
        if self._images_read and not self._labels_read and not source.options.unannotated:
            raise TfrecError(
                f"{source.path}: no image has a label file, which is looked for beside it and "
                "under labels/ in place of images/; --labels DIR names another folder",
                ways=[Way("to take the images alone", {"unannotated": "keep"})],
            )

    def _refuse_unread_labels(self) -> None:
        """An image is no background if rows with its name lie elsewhere, and are no other's."""
        source, survey = self._source, self._config.survey
        folders = {storage.parent(image) for image, _ in self._unlabelled.values()}
        inside = f"{storage.absolute(survey.root)}/"
        outside = (one for one in folders if not f"{storage.absolute(one)}/".startswith(inside))
        roots = {m[1] or "." for one in outside if (m := re.match(r"(.*/|)images(/|$)", one))}
        surveys = [survey, *(Survey(storage.normal(one), source.excluded) for one in sorted(roots))]
        others = (p for one in surveys for p in one.files(".txt") if p not in self._labels_read)
        named = [path for path in others if storage.stem_of(path) in self._unlabelled]
        read = set(map(storage.absolute, self._labels_read)) if named else set()
        named = [path for path in named if storage.absolute(path) not in read]
        owners = self._owners(storage.join(s.root, f) for s in surveys for f in s.images if named)
        unread = [path for path in named if not self._has_image(path, owners)]
        if source.options.unannotated:
            source.passes_over(*unread)
        elif first := _first_with_rows(unread):
            given = {
                self._unlabelled[storage.stem_of(p)][1]: storage.parent(p) for p in unread[::-1]
            }
            labels = dict(source.options.labels) | given
            arguments = [f"{split}={one}" if split else one for split, one in labels.items()]
            ways = [Way("to read those files", {"labels": arguments})]
            reached = sum(storage.parent(path) in given.values() for path in unread)
            lacking = self._images_read.total() - len(self._labels_read)
            if source.is_dir and reached < min(len(unread), lacking) * 0.9:
                ways = list(ways_to_yolo_rows(unread, source)) or ways
            raise TfrecError(
                f"{self._unlabelled[storage.stem_of(first[0])][0]} has no label file in the usual "
                f"places, but {first[0]} has its name ({plural(len(unread), 'such file')})",
                ways=[*ways, Way("to keep the images as backgrounds", {"unannotated": "keep"})],
            )

    def _owners(self, folders: Iterable[str]) -> dict[str, list[str]]:
        """These folders of images, by each folder in which their label files may lie."""
        owners = defaultdict[str, list[str]](list)
        for images in folders:
            for folder in self._folders_for(images):
                owners[folder].append(images)
        return owners

    def _has_image(self, labels: str, owners: dict[str, list[str]]) -> bool:
        stems = (
            storage.join(folder, storage.stem_of(labels))
            for folder in owners.get(storage.parent(labels), ())
        )
        try:
            return any(self._source.files.find(stem, is_image_name) for stem in stems)
        except SampleError:  # there are two
            return True

    def _pass_over_other_files(self) -> None:
        """Caches, lists that are not in use, and the label files of images that are not read."""
        survey, source = self._config.survey, self._source
        source.passes_over(*survey.files(".cache", ".cache.npy", ".shapes"))
        source.passes_over(*(part.path for part in self._config.parts if part.path))
        # Where a split is not there, images that no split names may be meant for it.
        is_whole = all(part.path for part in self._config.parts)
        every = [storage.join(survey.root, folder) for folder in survey.images]
        owners = self._owners(every if is_whole else self._images_read)
        for path in set(survey.files(".txt")) - self._labels_read:
            is_list = split_of_stem(path) and _lists_images(path)
            if is_list or (
                storage.parent(path) in owners
                and (self._has_image(path, owners) or _has_yolo_rows(path))
            ):
                source.passes_over(path)

    def _read_part(self, part: SplitPath) -> Iterator[Found]:
        split = self._source.split or part.split
        groups = list(self._images_of(part, split))
        paths = (one for _, images in groups for one in images if isinstance(one, str))
        own = array("q", (hash(storage.absolute(path)) for path in paths))
        for earlier, hashes in self._hashes.items():
            if own and earlier != part.split and not set(own).difference(hashes):
                self._source.note_once(
                    f"{self._config.path}: {part.split} repeats {earlier}, so it is left out"
                )
                return
        self._hashes[part.split] += own
        for folder, images in groups:
            yield from self._read_images(split, images)
            yield from self._orphans(folder) if folder else ()

    def _images_of(
        self, part: SplitPath, split: str
    ) -> Iterator[tuple[str | None, Sequence[str | Problem]]]:
        """Those of each folder, or without one, those that are listed."""
        config, source = self._config, self._source
        place = source.options.images.for_split(split)
        is_file = part.path and not storage.is_dir(part.path)
        if is_image_name(part.spelling) and (is_file or not part.path):
            yield (
                None,
                [part.path or rejection(MissingFile(part.spelling), part.spelling, config.path)],
            )
        elif part.path and is_file:
            source.used(part.path)
            yield None, list(self._listed_images(part.path, split, place))
        elif place := _own_folder(place, split) or part.path:
            for inner, names in walk(place, source.excluded):
                if images := _images_in(folder := storage.join(place, inner), names):
                    yield folder, images
        else:
            source.note(f'{config.path}: passed over {split}: "{part.spelling}" is not there')

    def _read_folder(self, split: str, folder: str, names: list[str]) -> Iterator[Found]:
        if images := _images_in(folder, names):
            yield from self._read_images(split, images)
            yield from self._orphans(folder)

    def _listed_images(self, path: str, split: str, folder: str | None) -> Iterator[str | Problem]:
        lines = read_lines(path, self._source.options.text_encoding)
        locator = Locator(self._source.files, path, split, folder, lines[:PATHS_TRIED])
        files, base = self._source.files, storage.parent(path)
        if (
            not folder
            and locator.hits < len(lines[:PATHS_TRIED])
            and (start := _foreign_start(lines[0], base))
        ):
            own = [line.replace("\\", "/").removeprefix(start) for line in lines]
            if (other := Locator(files, path, split, None, own[:PATHS_TRIED])).hits > locator.hits:
                lines, locator = own, other
        for line in lines:
            try:
                yield locator.find(line).path
            except SampleError as error:
                yield rejection(error, line, path)

    def _read_images(self, split: str, images: Iterable[str | Problem]) -> Iterator[Found]:
        def fetch(
            pair: tuple[str | Problem, str | None],
        ) -> tuple[str | Problem, str | None, bytes]:
            image, labels = pair
            return image, labels, storage.read(labels) if labels else b""

        pairs = (
            (one, self._label_file(one, split) if isinstance(one, str) else None) for one in images
        )
        for image, labels, data in storage.reader_for(self._root).overlap(fetch, pairs):
            yield image if isinstance(image, Problem) else self._sample(split, image, labels, data)

    def _sample(self, split: str, image: str, labels: str | None, data: bytes) -> Found:
        source = self._source
        self._images_read[storage.parent(image)] += 1
        if isinstance(file := source.files.listed(image), Problem):
            return file
        name = source.files.readable(posixpath.relpath(*map(storage.absolute, (image, self._root))))
        sample = Sample(name, {IMAGE: file}, labels or "", split)
        if masks := self._config.masks:
            return self._with_mask(sample, masks)
        if not labels:
            self._unlabelled.setdefault(storage.stem_of(image), (image, split))
            return Unannotated(sample, "it has no label file", default="keep")
        self._labels_read.add(labels)
        source.used(labels)
        rows, objects = source.text(labels, data).splitlines(), []
        ids = self._config.classes.ids_for(labels, image) if any(rows) else None
        for line, row in enumerate(rows, 1):
            try:
                if words := row.partition("#")[0].split():
                    objects.append(self._rows.read(words, labels, line, ids))
            except SampleError as error:
                return rejection(error, name, f"{labels}:{line}")
        return sample.with_fields(object_fields(source, objects))

    def _with_mask(self, sample: Sample, masks: ClassMasks) -> Found:
        if self._source.options.masks:  # the catalog pairs them, as for any source
            return sample
        try:
            mask = masks.file_for(sample.fields[IMAGE].path, self._source)
        except SampleError as error:
            return sample.problem("skipped", error.code, str(error))
        reason = f"it has no mask under {masks.folder}/ in place of images/"
        return sample.with_fields({MASK: mask}) if mask else Unannotated(sample, reason)

    def _label_file(self, image: str, split: str) -> str | None:
        if self._config.masks:
            return None
        stem, folders = storage.stem_of(image), self._folders_for(storage.parent(image))
        if given := self._source.options.labels.for_split(split):
            folders = [self._mirrored(given, storage.parent(image)), *folders]
        paths = (storage.join(f, f"{stem}.{suffix}") for suffix in ("txt", "TXT") for f in folders)
        return next(filter(self._source.files.stat, paths), None) or self._label_apart(stem)

    def _label_apart(self, stem: str) -> str | None:
        """For an export without images. Label Studio puts eight digits before an upload's name."""
        found = self._labels_apart.get(stem) or self._labels_apart.get(cleaned_name(stem), [])
        if len(found) > 1:
            raise TfrecError(f"{some_of(found, 2)} may both be about the image {stem}")
        return found[0] if found else None

    @cached_property
    def _labels_apart(self) -> dict[str, list[str]]:
        survey, by_stem = self._config.survey, defaultdict[str, list[str]](list)
        if survey.images:
            return {}
        for path in survey.files(".txt"):
            if storage.name_of(storage.parent(path)) == "labels":
                for stem in {storage.stem_of(path), UPLOAD_PREFIX.sub("", storage.stem_of(path))}:
                    by_stem[stem].append(path)
        return by_stem

    def _folders_for(self, images: str) -> list[str]:
        if images not in self._label_folders:
            candidates = dict.fromkeys(_likely_label_folders(images))
            self._label_folders[images] = list(filter(storage.is_dir, candidates))
        return self._label_folders[images]

    def _orphans(self, images: str) -> Iterator[Problem]:
        """Label files without an image are no error: Ultralytics' own coco128 has two."""
        for folder in self._folders_for(images):
            names = storage.reader_for(folder).entries(folder)[1]
            paths = {
                storage.join(folder, n) for n in names if n.endswith(".txt") and not is_junk(n)
            }
            if paths.isdisjoint(self._labels_read):
                continue
            for path in filter(_has_yolo_rows, sorted(paths - self._labels_read)):
                yield Problem("left out", "no-image", path, f"no image in {images} has its name")
            return

    def _note_other_images(self) -> None:
        masks = self._config.masks
        unread = {
            folder or ".": found.total - self._images_read[storage.join(self._root, folder)]
            for folder, found in self._config.survey.images.items()
            if not (masks and f"/{masks.folder}/" in f"/{folder}/")
        }
        if unread := {folder: count for folder, count in unread.items() if count > 0}:
            if not self._source.is_dir:  # else they are counted with the folder's other files
                self._source.omit("image files", sum(unread.values()))
            self._source.note(
                f"{self._config.path}: passed over {plural(sum(unread.values()), 'image')} "
                f"that no split names, in {some_of(unread, 3)}"
            )


def _images_in(folder: str, names: list[str]) -> list[str]:
    return [storage.join(folder, name) for name in names if is_image_name(name)]


def _mirrored(labels: str, images: str) -> str:
    """A folder of labels may have the subfolders that the images have."""
    parts = [part for part in images.split("/") if part not in ("", ".", "..")]
    inner = (storage.join(labels, *parts[start:]) for start in range(len(parts)))
    return next(filter(storage.is_dir, inner), labels)


def _foreign_start(line: str, folder: str) -> str:
    """What a path has before the part that lies in a folder: CVAT's `data/`, or another's home."""
    parts = line.replace("\\", "/").split("/")
    cuts = (
        n
        for n in range(1, len(parts))
        if storage.is_file(storage.join(folder, *filter(None, parts[n:])))
    )
    return "".join(f"{part}/" for part in parts[: next(cuts, 0)])


def _own_folder(folder: str | None, split: str) -> str | None:
    """One `--images DIR` for all splits may hold a folder for each."""
    if folder and storage.is_dir(inner := storage.join(folder, split)):
        return inner
    return folder


def _likely_label_folders(images: str) -> Iterator[str]:
    """Ultralytics' place, then darknet's, then the other names that people give to the first."""
    yield re.sub(r"(.*/|)images(/|$)", r"\1labels\2", images, count=1)
    yield images
    yield "labels".join(images.rsplit("images", 1))  # train_images and train_labels
    parts = images.split("/")
    for depth in reversed(range(len(parts))):
        if IMAGE_FOLDER.fullmatch(parts[depth]):
            above = storage.parent("/".join(parts[: depth + 1]))
            siblings = storage.reader_for(above).entries(above)[0]
            for name in filter(_LABEL_FOLDER.fullmatch, siblings):
                yield storage.join(above, name, *parts[depth + 1 :])
            break
    yield storage.join(images, "labels")

"""Sets with a text file of rows for each image, in a folder beside the images: KITTI and DOTA."""

import re
from collections.abc import Iterator, Mapping
from typing import ClassVar

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError, TfrecError, Way
from tfrec_cli.core.sample import IMAGE, Sample
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources.annotations.drawings import Drawing, other_images, samples_of
from tfrec_cli.sources.annotations.shapes import Shape
from tfrec_cli.sources.files.locate import MissingFile, StemIndex, rejection
from tfrec_cli.sources.files.survey import FILES_PEEKED, IMAGE_FOLDER, Survey, split_of_folders
from tfrec_cli.sources.kind import OUTLINE_OPTIONS, Certainty, Found, Match, Source, SourceKind

NUMBER = r"[-+]?[\d.][\d.,]*(?:[eE][-+]?\d+)?"
PIXELS = re.compile(r"[3-9]|[1-9]\d")  # how a number starts that is no fraction and no visibility
_HEAD_SIZE, _FILES_TRIED = 2048, 20


class LabelFilesSource(SourceKind):
    """The root of such a set, or its folder of labels."""

    options = ("images", *OUTLINE_OPTIONS, "masks", "pair")
    title: ClassVar[str]
    image_folder: ClassVar[str] = ""  # the only one to read, if there is one of this name

    @staticmethod
    def is_row(line: str) -> bool:
        """Whether a line shows this format. YOLO's rows must not."""
        raise NotImplementedError

    def shape(self, line: str, source: Source) -> Shape | None:
        """None for a line that is about no object."""
        raise NotImplementedError

    def splits(self, paths: list[str], source: Source) -> Mapping[str, list[str]] | None:
        """The splits of each label file, if lists give them and not folders."""
        return None

    @classmethod
    def label_files(cls, survey: Survey) -> list[str]:
        """All text files of the folders in which some have rows. An empty one is a background."""
        by_folder: dict[str, list[str]] = {}
        for path in survey.files(".txt"):
            by_folder.setdefault(storage.parent(path), []).append(path)
        folders = list(by_folder.values())
        if not any(map(cls._has_rows, folders[:FILES_PEEKED])):
            return []
        own = {storage.parent(paths[0]) for paths in filter(cls._has_rows, folders)}
        names = set(map(storage.name_of, own))  # a split may have only backgrounds
        return [
            path
            for one, paths in by_folder.items()
            if storage.name_of(one) in names
            for path in paths
        ]

    @classmethod
    def _has_rows(cls, paths: list[str]) -> bool:
        spread = paths[:: len(paths) // _FILES_TRIED + 1]
        heads = (storage.read(path, _HEAD_SIZE).decode("utf-8-sig", "replace") for path in spread)
        lines = (line for head in heads for line in head.replace("\0", "").splitlines()[:5])
        return any(cls.is_row(line.strip(" \t\ufffd")) for line in lines)

    def recognise(self, source: Source) -> Match | None:
        """A list with an image and 14 labels a line is not named after an image."""
        paths = self.label_files(source.survey) if source.is_dir else []
        if paths and source.survey.images and not source.options.images:
            stems = source.survey.image_stems()
            paths = [path for path in paths if storage.stem_of(path) in stems]
        return Match.by_first(paths, Certainty.CLEAR)

    def read(self, source: Source) -> Iterator[Found]:
        if not (paths := self.label_files(source.survey) if source.is_dir else []):
            raise TfrecError(f"{source.path}: no folder with {self.title}'s label files here")
        return samples_of(self._drawings(paths, source), source)

    def _drawings(self, paths: list[str], source: Source) -> Iterator[Drawing | Found]:
        images, listed = _Images(source, self.image_folder), self.splits(paths, source)
        contents = storage.reader_for(source.path).overlap(storage.read, paths)
        for path, data in zip(paths, contents, strict=True):
            place, lines = path, source.text(path, data).splitlines()
            try:
                sample = images.sample_for(path)
                drawn: list[Shape] = []
                for number, line in enumerate(map(str.strip, lines), 1):
                    place = f"{path}:{number}"
                    if line and line[0] != "#" and (shape := self.shape(line, source)):
                        drawn.append(shape)
            except SampleError as error:
                has_rows = any(self.is_row(one.strip()) for one in lines)
                if isinstance(error, MissingFile) and not has_rows:
                    continue  # such as a list of the classes
                source.used(path)
                yield rejection(error, "", place)
                continue
            source.used(path)
            for split in [sample.split] if listed is None else listed.get(path, ()):
                yield Drawing(sample._replace(split=split), None, drawn)
            if listed is not None and path not in listed:
                yield sample.problem("left out", "unannotated", "no list in ImageSets names it")
        yield from other_images(source, images, "it has no label file")


class _Images:
    """Pairs label files with images. As a container, it has the images that need no mention."""

    def __init__(self, source: Source, only: str) -> None:
        self._source, self._only = source, only
        self._indexes: dict[str, StemIndex] = {}
        self._owners: dict[str, str] = {}
        self._is_narrowed = any(only in one.split("/") for one in source.survey.images if one)

    def __contains__(self, path: object) -> bool:
        return path in self._owners or not self._is_wanted(str(path))

    def _is_wanted(self, path: str) -> bool:
        return not self._is_narrowed or self._only in path.split("/")

    def sample_for(self, labels: str) -> Sample:
        source = self._source
        split = source.split_within(source.survey.relative(labels).rpartition("/")[0])
        given, stem = source.options.images.for_split(split), storage.stem_of(labels)
        folder = given or (source.path if source.survey.images else self._folder_beside())
        if folder not in self._indexes:
            self._indexes[folder] = index = StemIndex(folder, is_image_name, source.excluded)
            if not given:
                index.paths = {s: [*filter(self._is_wanted, one)] for s, one in index.paths.items()}
        found = self._indexes[folder].nearest(stem, labels)
        own = [
            path
            for path in found
            if _split_under(folder, path) in (None, _split_under(source.path, labels), split)
        ]
        if not (image := source.files.only(own)):
            raise MissingFile(stem)
        if (first := self._owners.setdefault(storage.absolute(image.path), labels)) != labels:
            ways = [self._way_with(storage.parent(one), image.path) for one in (first, labels)]
            raise TfrecError(f"{first} and {labels} are about one image", ways=ways)
        is_inside = folder == source.path
        name = source.survey.relative(image.path) if is_inside else storage.name_of(image.path)
        return Sample(source.files.readable(name), {IMAGE: image}, labels, split)

    def _way_with(self, labels: str, image: str) -> Way:
        """Each split has its own folder of one version of the labels."""
        source, name = self._source, storage.name_of(labels)
        folders = dict.fromkeys(map(storage.parent, source.survey.files(".txt")))
        own = [one for one in folders if storage.name_of(one) == name]
        by_split = {source.split_within(source.survey.relative(one)): one for one in own}
        if 1 < len(own) == len(by_split):
            return Way(f"to read {name}", {"source": [f"{s}={f}" for s, f in by_split.items()]})
        given = [f"{source.split_within(source.survey.relative(labels))}={labels}"]
        return Way(f"to read {labels}", {"source": given, "images": storage.parent(image)})

    def _folder_beside(self) -> str:
        above = storage.join(self._source.path, "..")
        names = storage.reader_for(above).entries(above)[0]
        found = (name for name in names if name == self._only or IMAGE_FOLDER.fullmatch(name))
        return next((storage.join(above, name) for name in found), self._source.path)


def _split_under(root: str, path: str) -> str | None:
    """KITTI numbers its training and its test images alike."""
    return split_of_folders(storage.parent(path).removeprefix(root).split("/"))

"""Pascal VOC and labelImg: an XML file for each image, or only masks."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.errors import SampleError, TfrecError, UsageError, Way
from tfrec_cli.core.sample import BOXES, IMAGE, MASK, Blob, BoxFormat, Sample
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources.annotations.boxfields import declare_boxes, object_fields
from tfrec_cli.sources.annotations.descriptions import Descriptions
from tfrec_cli.sources.annotations.statedsizes import with_box_scale
from tfrec_cli.sources.files.locate import MissingFile, StemIndex, rejection
from tfrec_cli.sources.files.survey import (
    FILES_PEEKED,
    HEAD_SIZE,
    IMAGE_FOLDER,
    Survey,
)
from tfrec_cli.sources.formats.cvat import is_cvat
from tfrec_cli.sources.formats.voc.annotation import OUTLINE_TAGS, OtherXml, read_annotation
from tfrec_cli.sources.formats.voc.lists import ImageSets, find_lists, pass_over_lists, root_of_list
from tfrec_cli.sources.kind import (
    OUTLINE_OPTIONS,
    ClassName,
    Found,
    Match,
    Source,
    SourceKind,
    Unannotated,
)
from tfrec_cli.sources.layouts.patterns import literal

# The likeliest first: the original, labelme's older name, and DeepLab's two.
_VOC_MASK_FOLDERS = [f"segmentationclass{ending}" for ending in ("", "png", "raw", "aug")]
_OBJECT_FOLDERS = ("segmentationobject", "segmentationobjectpng")
# These hold images that are named like the photos.
_DRAWN = re.compile(r"segmentation(class|object).*|.*visualization|trimaps|masks", re.IGNORECASE)


class VocSource(SourceKind):
    """A Pascal VOC folder, one of its lists, or one XML file."""

    options = ("box_format", "images", *OUTLINE_OPTIONS, "masks", "pair")

    def recognise(self, source: Source) -> Match | None:
        if source.is_dir:
            return Match.by_first(_xml_files(source.survey) or _mask_folders(source.survey))
        suffix = storage.suffix_of(source.path)
        is_list = suffix == ".txt" and "/ImageSets/" in storage.absolute(source.path)
        is_xml = suffix == ".xml" and _is_voc(source.path)
        return Match(source.path) if is_list or is_xml else None

    def read(self, source: Source) -> Iterator[Found]:
        reader = _Reader(source)
        annotations, mask_folders = reader.annotations(), _mask_folders(reader.survey)
        has_masks = mask_folders or source.options.masks
        pass_over_lists(source)
        has_instances = source.options.polygons and _mask_folders(reader.survey, _OBJECT_FOLDERS)
        if source.options.instance_masks or has_instances:
            yield from reader.read_instances(annotations, mask_folders)
        elif has_masks and (_asks_for_masks(source) or not annotations):
            source.passes_over(*annotations)
            yield from reader.read_masks(mask_folders)
        elif annotations:
            if mask_folders:
                source.note(
                    "read the boxes and not SegmentationClass; --schema deeplab takes the masks"
                )
            yield from with_box_scale(reader.read_boxes(annotations))
        else:
            raise TfrecError(
                f"{source.path}: no Pascal VOC XML files and no SegmentationClass folder"
            )


def _xml_files(survey: Survey) -> list[str]:
    paths = survey.files(".xml")
    return paths if any(map(_is_voc, paths[:FILES_PEEKED])) else []


def _is_voc(path: str) -> bool:
    head = storage.read(path, HEAD_SIZE).replace(b"\0", b"")
    return bool(re.search(rb"(?i)<(\w+:)?annotation\b", head)) and not is_cvat(head)


def _mask_folders(survey: Survey, names: Sequence[str] = _VOC_MASK_FOLDERS) -> list[str]:
    """The folders of class masks: one, or one for each year of a VOCdevkit."""
    for wanted in names:
        matches = (re.match(rf"(?i)(.*/|){wanted}(?=/|$)", folder) for folder in survey.images)
        if folders := sorted({match[0] for match in matches if match}):
            return [storage.join(survey.root, folder) for folder in folders]
    return []


def _asks_for_masks(source: Source) -> bool:
    if schema := source.options.schema:
        return schema in ("deeplab", "simple")
    return "/ImageSets/Segmentation/" in storage.absolute(source.path)


class _Reader:
    """Reads a root folder, one list in its ImageSets, or one XML file."""

    def __init__(self, source: Source) -> None:
        self._source, self._options = source, source.options
        self._is_list = not source.is_dir and storage.suffix_of(source.path) == ".txt"
        self._is_xml = not source.is_dir and not self._is_list
        self._default_images = self.survey.root
        self._indexes: dict[str, StemIndex] = {}
        self._described: set[str] = set()
        self._xml_stems: set[str] = set()

    @cached_property
    def survey(self) -> Survey:
        source = self._source
        if source.is_dir:
            return source.survey
        root = root_of_list(source.path) if self._is_list else storage.parent(source.path)
        return Survey(root, source.excluded)

    def annotations(self) -> list[str]:
        return [self._source.path] if self._is_xml else _xml_files(self.survey)

    def read_instances(self, annotations: list[str], class_folders: list[str]) -> Iterator[Found]:
        from tfrec_cli.sources.formats.voc.instances import with_instances

        folders = _mask_folders(self.survey, _OBJECT_FOLDERS)
        if not (folders and (annotations or class_folders)):
            raise UsageError(
                f"--instance-masks: {self._source.path} needs a folder SegmentationObject, and "
                "XML files or SegmentationClass for the classes"
            )
        indexes = {folder: StemIndex(folder, is_image_name) for folder in folders}
        has_boxes = any(b"bndbox" in storage.read(one) for one in annotations[:FILES_PEEKED])
        if has_boxes or not class_folders:
            found = self.read_boxes(annotations, "segmentation")
        else:
            self._source.passes_over(*annotations)
            found = self.read_masks(class_folders)
        return with_instances(found, lambda image: self._mask_for(image, indexes), self._source)

    def read_boxes(self, paths: list[str], task: str = "main") -> Iterator[Found]:
        sets = self._image_sets(task) or self._image_sets("main")
        yield from declare_boxes(self._source, BoxFormat(self._options.box_format or "xyxy"))
        if not self.survey.images:
            self._default_images = self._images_nearby(paths)
        splits = sets.splits_of(paths) if sets else {p: [self._split_by_folder(p)] for p in paths}
        self._source.passes_over(*(path for path in paths if path not in splits))
        self._xml_stems = set(map(storage.stem_of, paths))
        descriptions = Descriptions(self._source, self._ways_past_rivals)
        paths = [path for path in paths if path in splits]
        contents = storage.reader_for(self.survey.root).overlap(storage.read, paths)
        for path, data in zip(paths, contents, strict=True):
            try:
                for split in splits[path]:
                    sample = self._annotated(path, data, split)
                    if not descriptions.is_copy(sample, path, sample.fields.get(BOXES)):
                        yield sample
            except SampleError as error:
                if isinstance(error, OtherXml) and not self._namesakes(path, splits[path][0]):
                    self._source.note(f"passed over {path}: {error}")
                else:
                    self._source.used(path)
                    yield rejection(error, "", path)
        if not self._is_xml:
            problems, samples = self._other_images(sets)
            yield from problems
            yield from (Unannotated(sample, "no XML file describes it") for sample in samples)

    def _ways_past_rivals(self, *paths: str) -> list[Way]:
        folders = list(dict.fromkeys(map(storage.parent, paths)))
        inner = map(self._relative, reversed(folders))
        ways = [
            Way(
                f"to read only {one} for these images",
                self._options.excluding([f"{literal(other)}/*.xml".lstrip("/")]),
            )
            for one, other in zip(folders, inner, strict=True)
        ]
        return ways if len(folders) > 1 else []

    def read_masks(self, folders: list[str]) -> Iterator[Found]:
        yield from self._class_names()
        indexes = {folder: StemIndex(folder, is_image_name) for folder in folders}
        problems, samples = self._other_images(self._image_sets("segmentation"))
        yield from problems
        if self._options.masks:  # the catalog pairs them, as for any source
            yield from samples
            return
        for sample in samples:
            try:
                mask = self._mask_for(sample.fields[IMAGE].path, indexes)
            except SampleError as error:
                yield sample.problem("skipped", error.code, str(error))
            else:
                yield (
                    sample.with_fields({MASK: mask})
                    if mask
                    else Unannotated(sample, "it has no mask")
                )

    def _image_sets(self, task: str) -> ImageSets:
        source = self._source
        if not source.is_dir:
            return ImageSets([source.path] if self._is_list else [], source)
        lists = find_lists(self.survey, task)
        if lists:  # trainval.txt says nothing more
            source.used(*(storage.join(storage.parent(path), "trainval.txt") for path in lists))
        named = [path for path in lists if storage.stem_of(path).lower() == source.split]
        if named and named != lists:
            self._source.note(f"{source.path}: read only its {source.split} list")
        return ImageSets(named or lists, source)

    def _annotated(self, path: str, data: bytes, split: str) -> Sample:
        # A file's own name is renamed with its image; the <filename> inside goes stale.
        found = self._namesakes(path, split)
        self._described.update(found)
        stated, size, objects, unread = read_annotation(data, path, self._options)
        if not found:
            stem = storage.stem_of(stated) if is_image_name(stated) else stated
            if stem != storage.stem_of(path) and stem in self._xml_stems:  # that image has its own
                raise MissingFile(storage.stem_of(path))
            found = self._images(split).nearest(stem, path)
            self._described.update(found)
        exact = [image for image in found if storage.name_of(image) == stated]
        image = self._source.files.only(exact or found)
        if not image:
            raise MissingFile(stated or storage.stem_of(path))
        self._source.used(path)
        for tag in unread:
            omit = self._source.omit_outlines if tag in OUTLINE_TAGS else self._source.omit
            omit(f"<{tag:.40}> elements")
        if "robndbox" not in unread:  # then CVAT's attribute has turned them
            self._source.omit_outlines("box rotations", sum(bool(one.outline) for one in objects))
        fields = object_fields(self._source, objects, size)
        return Sample(self._name(image.path), {IMAGE: image} | fields, path, split)

    def _namesakes(self, path: str, split: str) -> list[str]:
        return self._images(split).nearest(storage.stem_of(path), path)

    def _other_images(self, sets: ImageSets) -> tuple[list[Problem], list[Sample]]:
        """What is wrong with the lists, and the images that no XML file describes."""
        folders = list(self._options.images) or [(None, self._default_images)]
        given_split = {
            path: split
            for split, folder in folders
            if split is None or self._source.split in (None, split)
            for paths in self._index(folder).paths.values()
            for path in paths
        }
        listed = sets.splits_of(given_split)
        problems = [
            rejection(MissingFile(line.text), line.text, line.path) for line in sets.unmatched()
        ]
        samples = []
        for path, split in given_split.items():
            if path in self._described or (self._is_list and path not in listed):
                continue
            if isinstance(image := self._source.files.listed(path), Problem):
                problems.append(image)
                continue
            sample = Sample(self._name(path), {IMAGE: image})
            splits = listed.get(path, []) if sets else [split or self._split_by_folder(path)]
            samples += [sample._replace(split=name) for name in splits]
            if not splits:
                problems.append(
                    sample.problem("left out", "unannotated", "no list in ImageSets names it")
                )
        return problems, samples

    def _mask_for(self, image: str, indexes: dict[str, StemIndex]) -> Blob | None:
        """Each year of a VOCdevkit has masks of its own, beside its images."""
        place = storage.absolute(image)
        own = [f for f in indexes if place.startswith(f"{storage.parent(storage.absolute(f))}/")]
        stem = storage.stem_of(image)
        found = [path for folder in own or indexes for path in indexes[folder].nearest(stem, image)]
        return self._source.files.only(found)

    def _class_names(self) -> Iterator[ClassName]:
        """labelme writes a name a line, and CVAT writes `name:colour:parts:actions`."""
        for path in self.survey.files("class_names.txt", "labelmap.txt", depth=0)[:1]:
            names = self._source.read_names(path)
            if path.lower().endswith("labelmap.txt"):
                names = [
                    re.sub(r"(:[^:]*){1,3}$", "", line)
                    for line in names
                    if not line.startswith("#")
                ]
            for number, name in enumerate(names):
                yield ClassName(number, name, path)

    def _images(self, split: str) -> StemIndex:
        return self._index(self._options.images.for_split(split) or self._default_images)

    def _index(self, folder: str) -> StemIndex:
        if folder not in self._indexes:
            survey = self.survey
            drawn = {
                storage.absolute(storage.join(survey.root, inner))
                for inner in survey.images
                if any(map(_DRAWN.fullmatch, inner.split("/")))
            }
            self._indexes[folder] = StemIndex(folder, is_image_name, self._source.excluded | drawn)
        return self._indexes[folder]

    def _images_nearby(self, annotations: list[str]) -> str:
        """For a source that is only Annotations/ or Annotations/train, the images beside it."""
        root, stems = self.survey.root, set(map(storage.stem_of, annotations))
        for above in (storage.join(root, ".."), storage.join(root, "../..")):
            for name in filter(IMAGE_FOLDER.fullmatch, storage.reader_for(above).entries(above)[0]):
                twin = storage.join(above, name, storage.name_of(storage.absolute(root)))
                folder = twin if storage.is_dir(twin) else storage.join(above, name)
                if not stems.isdisjoint(self._index(folder).paths):
                    return folder
        return root

    def _split_by_folder(self, path: str) -> str:
        if not self._source.is_dir:
            return self._source.split or values.DEFAULT_SPLIT
        return self._source.split_within(storage.parent(self._relative(path)))

    def _name(self, path: str) -> str:
        return self._source.files.readable(self._relative(path))

    def _relative(self, path: str) -> str:
        return self.survey.relative(path) if self.survey.holds(path) else storage.name_of(path)

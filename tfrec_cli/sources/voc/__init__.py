"""Pascal VOC and labelImg: an XML file for each image, or only masks."""

import re
from functools import cached_property

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import Blob, Sample
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.detect import voc_files, voc_mask_folders
from tfrec_cli.sources.locate import MissingFile, StemIndex
from tfrec_cli.sources.source import Source, path_for, split_paths
from tfrec_cli.sources.survey import IMAGE_FOLDER, Survey
from tfrec_cli.sources.voc.annotation import OtherXml, read_annotation
from tfrec_cli.sources.voc.lists import ImageSets, find_lists, root_of_list
from tfrec_cli.storage.textfiles import read_lines

# These hold pictures that are named like the photos.
_DRAWN = re.compile(r"segmentation(class|object).*|.*visualization|trimaps|masks", re.IGNORECASE)


def read(source: Source, catalog: Catalog) -> None:
    reader = _Reader(source, catalog)
    annotations, mask_folders = reader.annotations(), voc_mask_folders(reader.survey)
    has_masks = mask_folders or source.options.masks
    if has_masks and (_asks_for_masks(source) or not annotations):
        reader.read_masks(mask_folders)
    elif annotations:
        if mask_folders:
            catalog.note(
                "read the boxes and not SegmentationClass; --schema deeplab takes the masks"
            )
        reader.read_boxes(annotations)
    else:
        raise TfrecError(f"{source.path}: no Pascal VOC XML files and no SegmentationClass folder")


def _asks_for_masks(source: Source) -> bool:
    if schema := source.options.schema:
        return schema.lower() in ("deeplab", "simple")
    return "/ImageSets/Segmentation/" in storage.absolute(source.path)


class _Reader:
    """Reads a root folder, one list in its ImageSets, or one XML file."""

    def __init__(self, source: Source, catalog: Catalog) -> None:
        self._source, self._catalog, self._options = source, catalog, source.options
        self._is_list = not source.is_dir and storage.suffix_of(source.path) == ".txt"
        self._is_xml = not source.is_dir and not self._is_list
        self._default_images = self.survey.root
        self._indexes: dict[str, StemIndex] = {}
        self._described: set[str] = set()

    @cached_property
    def survey(self) -> Survey:
        source = self._source
        if source.is_dir:
            return source.survey
        root = root_of_list(source.path) if self._is_list else storage.parent(source.path)
        return Survey(root, source.excluded)

    def annotations(self) -> list[str]:
        return [self._source.path] if self._is_xml else voc_files(self.survey)

    def read_boxes(self, paths: list[str]) -> None:
        catalog, sets = self._catalog, self._image_sets("main")
        given = self._options.box_format or "xyxy"
        box_format = values.choice("--box-format", given)
        catalog.expect_boxes(box_format)
        if not self.survey.images:
            self._default_images = self._images_nearby(paths)
        splits = sets.splits_of(paths) if sets else {p: [self._split_by_folder(p)] for p in paths}
        paths = [path for path in paths if path in splits]
        contents = storage.store_for(self.survey.root).overlap(storage.read, paths)
        for path, data in zip(paths, contents, strict=True):
            try:
                for split in splits[path]:
                    catalog.add(split, self._annotated(path, data, split, box_format))
            except SampleError as error:
                if isinstance(error, OtherXml) and not self._namesakes(path, splits[path][0]):
                    catalog.note(f"passed over {path}: {error}")
                else:
                    catalog.reject(error, "", path)
        for split, sample in () if self._is_xml else self._other_images(sets):
            if catalog.keeps_unannotated(sample, "no XML file describes it"):
                catalog.add(split, sample)

    def read_masks(self, folders: list[str]) -> None:
        catalog = self._catalog
        self._name_mask_values()
        indexes = {folder: StemIndex(folder, is_image_name) for folder in folders}
        for split, sample in self._other_images(self._image_sets("segmentation")):
            assert sample.image
            try:
                mask = None if self._options.masks else self._mask_for(sample.image.path, indexes)
            except SampleError as error:
                catalog.reject(error, sample.image.path)
                continue
            if mask or self._options.masks or catalog.keeps_unannotated(sample, "it has no mask"):
                catalog.add(split, sample._replace(mask=mask))

    def _image_sets(self, task: str) -> ImageSets:
        source = self._source
        if not source.is_dir:
            return ImageSets([source.path] if self._is_list else [], source)
        lists = find_lists(self.survey, task)
        named = [path for path in lists if storage.stem_of(path).lower() == source.split]
        if named and named != lists:
            self._catalog.note(f"{source.path}: read only its {source.split} list")
        return ImageSets(named or lists, source)

    def _annotated(self, path: str, data: bytes, split: str, box_format: str) -> Sample:
        # A file's own name is renamed with its image; the <filename> inside goes stale.
        found = self._namesakes(path, split)
        self._described.update(found)
        stated, frame, boxes = read_annotation(data, path, self._options.text_encoding, box_format)
        if not found:
            stem = storage.stem_of(stated) if is_image_name(stated) else stated
            found = self._images(split).nearest(stem, path)
            self._described.update(found)
        exact = [image for image in found if storage.name_of(image) == stated]
        image = self._catalog.files.only(exact or found)
        if not image:
            raise MissingFile(stated or storage.stem_of(path))
        return Sample(self._name(image.path), image, origin=path, boxes=boxes, frame=frame)

    def _namesakes(self, path: str, split: str) -> list[str]:
        return self._images(split).nearest(storage.stem_of(path), path)

    def _other_images(self, sets: ImageSets) -> list[tuple[str, Sample]]:
        """The images that no XML file describes, by split. Reports what the lists leave out."""
        catalog = self._catalog
        folders = split_paths(self._options.images) or [(None, self._default_images)]
        given_split = {
            path: split
            for split, folder in folders
            if split is None or self._source.split in (None, split)
            for paths in self._index(folder).paths.values()
            for path in paths
        }
        listed = sets.splits_of(given_split)
        for line in sets.unmatched():
            catalog.reject(MissingFile(line.text), line.text, line.path)
        found = []
        for path, split in given_split.items():
            is_unwanted = self._is_list and path not in listed
            if path in self._described or is_unwanted or not (file := catalog.listed_file(path)):
                continue
            sample = Sample(self._name(path), file)
            splits = listed.get(path, []) if sets else [split or self._split_by_folder(path)]
            found += [(name, sample) for name in splits]
            if not splits:
                catalog.leave_out(sample, "no list in ImageSets names it")
        return found

    def _mask_for(self, image: str, indexes: dict[str, StemIndex]) -> Blob | None:
        """Each year of a VOCdevkit has masks of its own, beside its images."""
        place = storage.absolute(image)
        own = [f for f in indexes if place.startswith(f"{storage.parent(storage.absolute(f))}/")]
        stem = storage.stem_of(image)
        found = [path for folder in own or indexes for path in indexes[folder].nearest(stem, image)]
        return self._catalog.files.only(found)

    def _name_mask_values(self) -> None:
        """labelme writes a name a line, and CVAT writes `name:colour:parts:actions`."""
        for path in self.survey.files("class_names.txt", "labelmap.txt", depth=0)[:1]:
            names = read_lines(path, self._options.text_encoding)
            if path.lower().endswith("labelmap.txt"):
                names = [line.partition(":")[0] for line in names if not line.startswith("#")]
            for number, name in enumerate(names):
                self._catalog.name_class(number, name, path)

    def _images(self, split: str) -> StemIndex:
        return self._index(path_for(self._options.images, split) or self._default_images)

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
            for name in filter(IMAGE_FOLDER.fullmatch, storage.store_for(above).entries(above)[0]):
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
        return self._catalog.files.readable(self._relative(path))

    def _relative(self, path: str) -> str:
        return self.survey.relative(path) if self.survey.holds(path) else storage.name_of(path)

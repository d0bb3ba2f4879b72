"""Pascal VOC and labelImg: an XML file for each image, or only masks."""

import re
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from tfrec_cli import storage, values
from tfrec_cli.dataset.labelfiles import read_classes
from tfrec_cli.errors import SampleError, TfrecError
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sample import Box, Sample
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.detect import is_voc_mask_folder, voc_files
from tfrec_cli.sources.locate import MissingFile, StemIndex
from tfrec_cli.sources.objects import frame_of, make_box
from tfrec_cli.sources.source import Source, path_for
from tfrec_cli.sources.survey import IMAGE_FOLDER, Survey
from tfrec_cli.storage.textfiles import decode, read_lines

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read(source: Source, catalog: Catalog) -> None:
    is_list = storage.suffix_of(source.path) == ".txt"
    if source.is_dir:
        survey = source.survey
    else:  # one XML file, or ImageSets/Main/train.txt
        root = storage.join(source.path, "../../.." if is_list else "..")
        survey = Survey(root, source.excluded)
    annotations = voc_files(survey) if source.is_dir or is_list else [source.path]
    mask_folders = [storage.join(survey.root, f) for f in survey.images if is_voc_mask_folder(f)]
    wants_masks = (source.options.schema or "").lower() in (
        "deeplab",
        "simple",
    ) or "/Segmentation/" in source.path
    if mask_folders and (wants_masks or not annotations):
        annotations = []
        catalog.mask_folders.setdefault(None, mask_folders[0])
        for path in survey.files("class_names.txt", depth=0):
            catalog.names = {
                n: name for name, n in read_classes(path, source.options.text_encoding).items()
            }
    elif not annotations:
        raise TfrecError(f"{source.path}: no Pascal VOC XML files and no SegmentationClass folder")
    elif mask_folders:
        catalog.note("read the boxes and not SegmentationClass; --schema deeplab takes the masks")

    lists = (
        [source.path] if is_list else _image_sets(survey, "main" if annotations else "segmentation")
    )
    reader = _Reader(source, survey, catalog, lists)
    if annotations:
        catalog.expect_boxes("xyxy")
        reader.read_annotations(annotations)
    if source.is_dir or is_list:
        reader.read_other_images(annotated=bool(annotations))


def _image_sets(survey: Survey, task: str) -> list[str]:
    pattern = re.compile(rf"imagesets/({task}/)?({'|'.join(values.USUAL_SPLITS)})\.txt$")
    lists = [path for path in survey.files(".txt") if pattern.search(path.lower())]
    if {"train", "val"} <= {storage.stem_of(path).lower() for path in lists}:
        return [path for path in lists if storage.stem_of(path).lower() != "trainval"]
    return lists


class _Reader:
    def __init__(self, source: Source, survey: Survey, catalog: Catalog, lists: list[str]) -> None:
        self._source, self._survey, self._catalog = source, survey, catalog
        self._indexes: dict[str, StemIndex] = {}
        self._used: set[str] = set()
        self._listed: dict[str, dict[str, str]] = {}  # stem: its splits, and the list of each
        for path in lists:
            for line in read_lines(path, source.options.text_encoding):
                name = storage.name_of(re.sub(r"\s+-?[01]$", "", line).replace("\\", "/"))
                stem = storage.stem_of(name) if is_image_name(name) else name
                self._listed.setdefault(stem, {})[source.split_for(path)] = path
        self._unseen = set(self._listed)

    def read_annotations(self, paths: list[str]) -> None:
        for path, data in zip(
            paths, storage.store_for(paths[0]).overlap(storage.read, paths), strict=True
        ):
            stem = storage.stem_of(path)
            self._unseen.discard(stem)
            try:
                for split in self._splits_of(stem, path):
                    self._catalog.add(split, self._sample(path, data, split))
            except SampleError as error:
                self._catalog.reject(error, "", path)

    def read_other_images(self, *, annotated: bool) -> None:
        """The images that no XML file has claimed: in a segmentation set, all of them."""
        index = self._images(self._source.split or values.DEFAULT_SPLIT)
        for stem, paths in index.paths.items():
            self._unseen.discard(stem)
            for path in paths:
                splits = self._splits_of(stem, path)
                if path in self._used or not (splits or self._source.is_dir):
                    continue
                sample = Sample(self._name(path), self._catalog.listed_file(path))
                reason = "no XML file describes it" if splits else "no list in ImageSets names it"
                if not sample.image:
                    continue
                if not splits:
                    self._catalog.leave_out(sample, reason)
                elif not annotated or self._catalog.keeps_unannotated(sample, reason):
                    for split in splits:
                        self._catalog.add(split, sample)
        for stem in sorted(self._unseen):
            self._catalog.reject(MissingFile(stem), stem, next(iter(self._listed[stem].values())))

    def _splits_of(self, stem: str, path: str) -> list[str]:
        if self._listed:
            return list(self._listed.get(stem, ()))
        inside = self._source.is_dir and path.startswith(self._survey.root)
        return [
            self._source.split_within(storage.parent(self._survey.relative(path)) if inside else "")
        ]

    def _images(self, split: str) -> StemIndex:
        root = path_for(self._source.options.images, split) or self._survey.root
        if root == self._survey.root and not self._survey.images:  # the source is Annotations/
            above = storage.join(root, "..")
            beside = filter(IMAGE_FOLDER.fullmatch, storage.store_for(above).entries(above)[0])
            root = next((storage.join(above, name) for name in beside), root)
        if root not in self._indexes:
            drawn = (f for f in self._survey.images if re.search("Segmentation|Visualization", f))
            excluded = {storage.absolute(storage.join(self._survey.root, f)) for f in drawn}
            self._indexes[root] = StemIndex(root, is_image_name, self._source.excluded | excluded)
        return self._indexes[root]

    def _name(self, path: str) -> str:
        inside = path.startswith(f"{self._survey.root}/") or self._survey.root == "."
        return self._survey.relative(path) if inside else storage.name_of(path)

    def _sample(self, path: str, data: bytes, split: str) -> Sample:
        # A file's own name is renamed with its image; the <filename> inside goes stale.
        images = self._images(split)
        found = images.nearest(storage.stem_of(path), path)
        self._used.update(found)
        root = parse_xml(data, path, self._source.options.text_encoding)
        stated = storage.name_of(_text(root, "filename").replace("\\", "/"))
        found = found or images.nearest(
            storage.stem_of(stated) if is_image_name(stated) else stated, path
        )
        self._used.update(found)
        image = self._catalog.files.only(
            [p for p in found if storage.name_of(p) == stated] or found
        )
        if not image:
            raise MissingFile(stated or storage.stem_of(path))
        frame = frame_of(_text(root, "size/width"), _text(root, "size/height"))
        boxes = tuple(map(_box, root.iterfind("object")))
        return Sample(self._name(image.path), image, origin=path, boxes=boxes, frame=frame)


class _NoEntities(TreeBuilder):
    def doctype(self, name: str, public_id: str | None, system_id: str | None) -> None:
        raise SampleError(
            "it has a DOCTYPE, whose entities are never expanded or fetched", "bad-xml"
        )


def parse_xml(data: bytes, path: str, encoding: str | None) -> Element:
    parser = XMLParser(target=_NoEntities())
    try:
        parser.feed(decode(data, path, encoding).lstrip() if encoding else data.lstrip())
        root: Element = parser.close()
    except (ParseError, ValueError, LookupError) as error:
        advice = "" if data.isascii() else "; if it is not UTF-8, see --text-encoding"
        raise SampleError(f"not valid XML: {error}{advice}", "bad-xml") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise SampleError(f"its root is <{root.tag}>, not Pascal VOC's <annotation>", "bad-xml")
    return root


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _box(element: Element) -> Box:
    if not (name := _text(element, "name")):
        raise SampleError("an object has no <name>", "bad-box")
    numbers = [_text(element, f"bndbox/{corner}").replace(",", ".") for corner in _CORNERS]
    fields = {key: _text(element, key) for key in ("difficult", "truncated", "pose")}
    return make_box(numbers, "xyxy", name, fields, outline=False)

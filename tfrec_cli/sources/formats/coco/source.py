"""COCO's instance annotations: one JSON file, or the root of a download or an export."""

import re
from collections.abc import Iterator

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError, Way
from tfrec_cli.core.sample import BoxFormat
from tfrec_cli.core.text import some_of
from tfrec_cli.dataset.manifest import is_manifest_head
from tfrec_cli.sources.annotations.boxfields import declare_boxes
from tfrec_cli.sources.annotations.descriptions import Descriptions
from tfrec_cli.sources.annotations.statedsizes import with_box_scale
from tfrec_cli.sources.files.survey import FILES_PEEKED, HEAD_SIZE, as_ascii
from tfrec_cli.sources.formats.labelstudio.tasks import is_label_studio
from tfrec_cli.sources.kind import OUTLINE_OPTIONS, ClassName, Found, Match, Source, SourceKind
from tfrec_cli.sources.spool import TemporaryValues

_COCO_KEY = re.compile(rb'"(images|annotations)"\s*:\s*\[')
_COCO_PREAMBLE = re.compile(rb'"(categories|licenses)"\s*:\s*\[')
_MOST_WAYS = 3
_NOT_INSTANCES = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_")


class CocoSource(SourceKind):
    """COCO's JSON files, and the images that they name."""

    options = ("box_format", "images", *OUTLINE_OPTIONS, "keypoints", "masks", "pair")

    def recognise(self, source: Source) -> Match | None:
        if source.is_dir:
            return Match.by_first(_coco_files(source, FILES_PEEKED))
        is_coco = storage.suffix_of(source.path) == ".json" and _is_coco(source.path)
        return Match(source.path) if is_coco else None

    def read(self, source: Source) -> Iterator[Found]:
        return with_box_scale(_read(_files_in(source) if source.is_dir else [source.path], source))


def _read(paths: list[str], source: Source) -> Iterator[Found]:
    from tfrec_cli.sources.formats.coco.document import CocoDocument

    is_pooled = len(set(map(source.split_for, paths))) < len(paths)
    descriptions = Descriptions.among(source, paths) if is_pooled else None
    earlier: list[ClassName] = []
    for path in paths:
        with TemporaryValues() as outlines:
            document = CocoDocument(path, source, outlines)
            classes = list(document.class_names())
            _refuse_other_ids(classes, earlier, paths)
            earlier += classes
            yield from declare_boxes(source, BoxFormat(document.box_format))
            yield from classes
            yield from document.read(descriptions, [other for other in paths if other != path])


def _refuse_other_ids(classes: list[ClassName], earlier: list[ClassName], paths: list[str]) -> None:
    known = {one[:2] for one in earlier}
    owners = {key: one for one in earlier for key in one[:2]}
    for one in classes:
        if one[:2] not in known and (other := owners.get(one.number) or owners.get(one.name)):
            raise TfrecError(
                f'{one.place}: the id {one.number} is "{one.name}" here, but in {other.place} '
                f'the id {other.number} is "{other.name}"',
                ways=[Way("to merge the classes by name", {"source": paths})],
            )


def _is_coco(path: str) -> bool:
    head = storage.read(path, HEAD_SIZE)
    text = as_ascii(head)
    if not text.startswith(b"{"):
        return False
    if is_label_studio(head):  # one task has "annotations" too
        return False
    if is_manifest_head(head):  # it records the option "images"
        return False
    # Categories alone are Label Studio's notes.json, unless the file goes on past them.
    return bool(_COCO_KEY.search(text) or (len(head) == HEAD_SIZE and _COCO_PREAMBLE.search(text)))


def _coco_files(source: Source, most_tried: int | None = None) -> list[str]:
    """The files with instances, unless those with keypoints are asked for or are alone."""
    paths = source.survey.files(".json", depth=2)
    instances = [path for path in paths if not storage.name_of(path).startswith(_NOT_INSTANCES)]
    keypoints = [path for path in paths if storage.name_of(path).startswith("person_keypoints_")]
    first, second = (keypoints, instances) if source.options.keypoints else (instances, keypoints)
    found = list(filter(_is_coco, first[:most_tried]))
    return found or list(filter(_is_coco, second[:most_tried]))


def _files_in(source: Source) -> list[str]:
    """One annotation file for each split, or any number for a split that the user has named."""
    paths = _coco_files(source)
    if not paths:
        raise TfrecError(f"{source.path}: no COCO file with instances here")
    other_tasks = (*_NOT_INSTANCES, "instances_") if source.options.keypoints else _NOT_INSTANCES
    files = source.survey.files(".json")
    source.passes_over(*(path for path in files if storage.name_of(path).startswith(other_tasks)))
    splits = list(map(source.split_for, paths))
    twins = [path for path, split in zip(paths, splits, strict=True) if splits.count(split) > 1]
    if twins and not source.split:
        is_one_split = len(set(splits)) == 1
        pooled = [f"{splits[0]}={source.path}"] if is_one_split else paths
        rivals = [path for path in twins if source.split_for(path) == source.split_for(twins[0])]
        ways = [
            Way(f"to take {one}", {"source": [p for p in paths if p == one or p not in rivals]})
            for one in rivals[:_MOST_WAYS]
        ]
        raise TfrecError(
            f"{source.path}: several COCO files would make one split ({some_of(twins)})",
            ways=[Way("to pool them", {"source": pooled}), *ways],
        )
    return paths

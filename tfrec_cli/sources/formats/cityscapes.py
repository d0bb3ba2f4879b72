"""Cityscapes as it is downloaded, and CVAT's export in its layout."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import IMAGE, MASK, Blob, BoxFormat, Sample
from tfrec_cli.features.label import IGNORED_CLASS
from tfrec_cli.features.maskformat import MaskFormat
from tfrec_cli.sources.annotations.boxfields import (
    SourceObject,
    declare_boxes,
    make_box,
    object_fields,
)
from tfrec_cli.sources.formats.folders import images_of
from tfrec_cli.sources.kind import (
    OUTLINE_OPTIONS,
    Certainty,
    ClassName,
    Declaration,
    Found,
    Match,
    Source,
    SourceKind,
    Unannotated,
)
from tfrec_cli.sources.masks.colourtables import read_table
from tfrec_cli.sources.masks.maskclasses import MASKS_TRIED

# The classes that the benchmark scores, by their ids. Their places here are the train ids.
_CLASSES = {
    7: "road", 8: "sidewalk", 11: "building", 12: "wall", 13: "fence", 17: "pole",
    19: "traffic light", 20: "traffic sign", 21: "vegetation", 22: "terrain", 23: "sky",
    24: "person", 25: "rider", 26: "car", 27: "truck", 28: "bus", 31: "train",
    32: "motorcycle", 33: "bicycle",
}  # fmt: skip
_TRAIN_IDS = {number: place for place, number in enumerate(_CLASSES)}
_FIRST_WITH_INSTANCES, _ID_COUNT, _INSTANCES_PER_ID = 24, 34, 1000
_FILE = re.compile(r"(.+)_(leftImg8bit|gt(?:Fine|Coarse)_\w+)\.\w+")
_OTHER_FILE = re.compile(r"_(polygons|camera|vehicle|gtBbox\w+|panoptic_\w+)\.json$")
_ABOVE_SPLITS = re.compile(r".*(leftImg8bit|gtFine|gtCoarse)[^/]*|^[^/]*")
_EXTRA_SPLITS = ("train_extra", "demoVideo")
_Files = Mapping[str, Mapping[str, Blob]]  # by the name of the scene, and then by their ending


class CityscapesSource(SourceKind):
    """The folder that holds leftImg8bit, and gtFine or gtCoarse."""

    options = (*OUTLINE_OPTIONS, "pair")

    def recognise(self, source: Source) -> Match | None:
        if not source.is_dir or source.options.masks:
            return None
        names = (name for _, own in source.survey.images.values() for name in own)
        endings = {match[2] for match in map(_FILE.fullmatch, names) if match}
        has_both = "leftImg8bit" in endings and any(one.startswith("gt") for one in endings)
        return Match("gtFine", Certainty.CLEAR) if has_both else None

    def read(self, source: Source) -> Iterator[Found]:
        samples, files = {}, defaultdict[str, dict[str, Blob]](dict)
        for folder, name, file in images_of(source, notes_others=False):
            if isinstance(file, Problem):
                yield file
            elif match := _FILE.fullmatch(storage.name_of(name)):
                split = _split(folder, source)
                scene = f"{split}/{_ABOVE_SPLITS.sub('', folder)}/{match[1]}"
                if (first := files[scene].setdefault(match[2], file)) != file:
                    raise TfrecError(f"{first.path} and {file.path} are of one scene; keep one")
                if match[2] == "leftImg8bit":
                    samples[scene] = Sample(name, {IMAGE: file}, split=split)
        if not samples:
            raise TfrecError(f"{source.path}: no image is called *_leftImg8bit.png")
        # The masks were drawn from the polygons. The other packages are about other tasks.
        described = source.survey.files(".json")
        source.passes_over(*(path for path in described if _OTHER_FILE.search(path)))
        tables = source.survey.files("label_colors.txt", depth=0)
        own = source.options.mask_colors or next(iter(tables), None)
        names = None
        if own:
            source.used(own)
            names = read_table(own, source.options.text_encoding).names
        read = _with_objects if source.options.asks_for_outlines else _with_masks
        yield from read(samples, files, names, source)


def _split(folder: str, source: Source) -> str:
    parts = folder.split("/")
    extra = next((name for name in _EXTRA_SPLITS if name in parts), None)
    return source.split or extra or source.split_within(folder)


def _fine_or_coarse(own: Mapping[str, Blob], ending: str) -> Blob | None:
    return own.get(f"gtFine_{ending}") or own.get(f"gtCoarse_{ending}")


def _with_masks(
    samples: Mapping[str, Sample], files: _Files, names: Mapping[int, str] | None, source: Source
) -> Iterator[Found]:
    """`names` are those of an export's own classes, whose ids are stored as they are."""
    endings = ("labelIds", "labelTrainIds")
    ending = max(
        endings, key=lambda one: sum(bool(_fine_or_coarse(own, one)) for own in files.values())
    )
    table = "Cityscapes' list of classes" if names is None else "the table of classes"
    if names is None and ending == "labelTrainIds":
        names = _train_classes(
            [mask for own in files.values() if (mask := _fine_or_coarse(own, ending))], source
        )
    if names is None:
        known = {number: _TRAIN_IDS.get(number, IGNORED_CLASS) for number in range(_ID_COUNT)}
    else:
        known = {number: number for number in names}
    yield Declaration(MASK, MaskFormat(values=known | {IGNORED_CLASS: IGNORED_CLASS}, table=table))
    for number, name in (names or dict(enumerate(_CLASSES.values()))).items():
        yield ClassName(number, name, source.path)
    for scene, sample in samples.items():
        if mask := _fine_or_coarse(files[scene], ending):
            if "gtCoarse" in storage.name_of(mask.path):
                source.note_once(f"the masks of {sample.split} are the coarse ones")
            yield sample.with_fields({MASK: mask})
        else:
            yield Unannotated(sample, f"it has no {ending} mask")


def _train_classes(masks: Sequence[Blob], source: Source) -> dict[int, str]:
    """Some tools give the pixels of no class the next train id, and not 255."""
    from tfrec_cli.sources.masks.idmasks import IdMask, find_instances

    names = dict(enumerate(_CLASSES.values()))
    ignored = [number for number in range(IGNORED_CLASS + 1) if number != len(names)]
    tried = [IdMask(one, ignored=ignored) for one in masks[:: len(masks) // MASKS_TRIED + 1]]
    found = (one for one in find_instances(tried, source) if not isinstance(one, SampleError))
    return names | ({len(names): "background"} if any(one.objects for one in found) else {})


def _with_objects(
    samples: Mapping[str, Sample], files: _Files, names: Mapping[int, str] | None, source: Source
) -> Iterator[Found]:
    """A pixel is its class's id times 1000 plus its object's number. A crowd has the id alone."""
    from tfrec_cli.sources.masks.idmasks import IdMask, find_instances

    things = {n: name for n, name in _CLASSES.items() if n >= _FIRST_WITH_INSTANCES}
    classes = {n: name for n, name in names.items() if n} if names else things
    ids = {number: number if names else _TRAIN_IDS[number] for number in classes}
    yield from declare_boxes(source, BoxFormat("xyxy"))
    yield from (ClassName(ids[number], name, source.path) for number, name in classes.items())
    ignored = [number for number in range(_INSTANCES_PER_ID) if number not in classes]
    masks = {
        s: IdMask(f, ignored=ignored)
        for s in samples
        if (f := _fine_or_coarse(files[s], "instanceIds"))
    }
    found = dict(zip(masks, find_instances(list(masks.values()), source), strict=True))
    for scene, sample in samples.items():
        if scene not in found:
            yield Unannotated(sample, "it has no instanceIds mask")
        elif isinstance(own := found[scene], SampleError):
            yield sample.problem("skipped", own.code, str(own))
        else:
            objects = []
            for value, _, shape in own.objects:
                is_crowd = value < _INSTANCES_PER_ID
                if (number := value if is_crowd else value // _INSTANCES_PER_ID) in ids:
                    box = make_box(shape.corners or (), "xyxy", ids[number], {"iscrowd": is_crowd})
                    objects.append(SourceObject(box, shape.outline))
                else:
                    source.omit("unscored objects")
            yield sample.with_fields(object_fields(source, objects, own.size))

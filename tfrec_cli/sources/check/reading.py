"""The checks of a source that has been listed."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import TfrecError, Way
from tfrec_cli.core.sample import BOXES, IMAGE, LABEL, MASK
from tfrec_cli.core.text import some_of
from tfrec_cli.sources.check.folders import refuse_unlikely_folders
from tfrec_cli.sources.check.listing import FEWEST_TO_TRAIN_ON, ListedSource
from tfrec_cli.sources.check.unread import refuse_unread_files
from tfrec_cli.sources.files.archives import is_folder_of_archives
from tfrec_cli.sources.formats.filenames import LABEL_PATTERNS
from tfrec_cli.sources.formats.table.labels import NO_LABEL
from tfrec_cli.sources.layouts.looks import Looks
from tfrec_cli.sources.layouts.maskpairs import mask_readings, ways_to_masks
from tfrec_cli.sources.layouts.patterns import SAMPLES, Pattern
from tfrec_cli.sources.sampling import spread

_FEWEST_TO_JUDGE, _FEWEST_IN_A_CLASS, _NAMES_TRIED = 10, 3, 3000
_LAST_WORDS = r"\d[-_. ]+([A-Za-z]\D*)\.\w+$"
_LABELS_IN_NAMES = (
    (LABEL_PATTERNS, {"from_": "filenames"}),
    ([Pattern.of_label_regex(_LAST_WORDS)], {"label_regex": _LAST_WORDS}),
)


def check_reading(listing: ListedSource) -> None:
    source = listing.source
    if source.options.from_ or not (source.is_dir and listing.samples):
        return
    if listing.kind == "clips":  # its reader has looked at its folders and tables
        _refuse_implausible_classes(listing)
    if listing.kind == "clips" or not source.survey.images:
        return
    if listing.kind not in ("folders", "filenames", "match"):  # these were looked at before
        _refuse_unread_masks(listing)
    refuse_unread_files(listing)
    if listing.kind == "folders":
        refuse_unlikely_folders(source)
    _refuse_implausible_classes(listing)
    if listing.splits == {values.DEFAULT_SPLIT} and not (source.split or source.options.match):
        _refuse_pooled_splits(listing)
    if (
        listing.kind == "folders"
        and listing.fields == {IMAGE}
        and listing.samples >= FEWEST_TO_TRAIN_ON
    ):
        _refuse_classes_in_names(listing)


def _refuse_unread_masks(listing: ListedSource) -> None:
    source = listing.source
    is_partial = listing.fields.isdisjoint((BOXES, MASK)) and source.ledger.unread_images(
        source.survey
    )
    if not is_partial or not (readings := mask_readings(source, source.survey, Looks(source))):
        return
    masks = readings[0].masks
    if source.ledger.has_image(storage.join(source.path, masks[0])):
        return
    ways = list(ways_to_masks(readings))
    folders = set(map(storage.parent, masks))
    stems = set(map(storage.stem_of, readings[0].images))
    if len(folders) == 1 and stems.issuperset(map(storage.stem_of, masks)):
        folder = storage.join(source.path, *folders)
        ways.insert(0, Way(f"to add the masks in {folder}", {"masks": [folder]}))
    raise TfrecError(
        f"{source.path}, read as {listing.kind}, holds masks that would not be read "
        f"({some_of(masks, 3)})",
        ways=[*ways, listing.as_it_is("to go on without them")],
    )


def _refuse_pooled_splits(listing: ListedSource) -> None:
    """One annotation is about images that lie in `train` and in `test`."""
    source, splits = listing.source, dict[str, str]()
    for folder in source.survey.images:
        if source.ledger.has_images_in(storage.join(source.path, folder)):
            names = folder.split("/")
            for depth, name in enumerate(names, 1):
                if split := values.split_of_folder(name):
                    splits[storage.join(source.path, *names[:depth])] = split
                    break
    if len(set(splits.values())) > 1:
        lists = [f"{split}={folder}" for folder, split in splits.items()]
        raise TfrecError(
            f"{source.path}, read as {listing.kind}, would pool the images of {some_of(splits, 3)}",
            ways=[
                Way("to take the splits from these folders", {"split_list": lists}),
                listing.as_it_is("to pool them"),
            ],
        )


def _refuse_implausible_classes(listing: ListedSource) -> None:
    source, classes = listing.source, listing.classes
    is_stated = source.options.classes or source.options.label_column or source.options.label_regex
    if LABEL not in listing.fields or is_stated or listing.samples < _FEWEST_TO_JUDGE:
        return
    if len(classes) == listing.samples and not is_folder_of_archives(source.path):
        noun = "clip" if listing.kind == "clips" else "image"
        cause, ways = f"each {noun} would be a class of its own", list(_shorter_labels(listing))
    elif len(classes) == 1 and not classes <= source.known_classes and listing.kind == "table":
        cause, ways = "all images would be of one class", []
    else:
        return
    if listing.kind == "folders":
        ways.append(Way("to store the images without labels", {"match": ["**/*"]}))
    elif listing.kind == "clips":
        ways.append(Way("to store them without labels", {"match": ["**/*"], "schema": "video"}))
    elif listing.kind == "table":
        ways.append(NO_LABEL)
    raise TfrecError(
        f"{source.path}, read as {listing.kind}: {cause} ({some_of(sorted(classes), 3)})",
        ways=[*ways, listing.as_it_is("if that is so")],
    )


def _shorter_labels(listing: ListedSource) -> Iterator[Way]:
    """`{label}.*` takes `cat.0` of `cat.0.jpg`, where `cat` may be meant."""
    texts = listing.source.options.match_texts
    shorter = [re.sub(r"\{label\}(?=[^/])", "{label:[^/]+?}", text) for text in texts]
    if SAMPLES in listing.source.options.match and shorter != texts:
        yield Way("to end the label as early as it can", {"match": shorter})


def _refuse_classes_in_names(listing: ListedSource) -> None:
    """Images without labels, whose names have one of a few words at one end, and a number."""
    names = spread(list(listing.source.survey.names()), _NAMES_TRIED)
    for patterns, options in _LABELS_IN_NAMES:
        found = (filter(None, (one.fields_of(name) for one in patterns)) for name in names)
        labels = Counter(takewhile(bool, (next(own, {}).get(LABEL.name) for own in found)))
        if 1 < len(labels) <= len(names) / _FEWEST_IN_A_CLASS and labels.total() == len(names):
            raise TfrecError(
                f"{listing.source.path} has no class folders, but the names of its files may hold "
                f"classes ({some_of(labels, 4)})",
                ways=[
                    Way("to take the labels from the names", options),
                    listing.as_it_is("to store the images without labels"),
                ],
            )

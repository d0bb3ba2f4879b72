"""Signs that a folder of images also holds annotations or masks, which class folders would lose."""

import re
from collections import defaultdict
from itertools import accumulate

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.text import as_text, some_of
from tfrec_cli.dataset.names import is_named_like_shard
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources.files.locate import is_jpeg_name
from tfrec_cli.sources.files.survey import (
    FILES_PEEKED,
    HEAD_SIZE,
    IMAGE_FOLDER,
    TEXT_TABLE_SUFFIXES,
    beside_image_folders,
    walk,
)
from tfrec_cli.sources.kind import Source

NOT_DATA = re.compile(
    r"(read_?me|licen[cs]e|copying|copyright|notice|credits?|authors|attributions?|citation"
    r"|changelog|(md5|sha\d*|check)_?sums?|sample_?submission)(?![a-z]).*"
    r"|problems(\..*)?\.jsonl|manifest(\..*)?\.json",
    re.IGNORECASE,
)
_TEXT_SUFFIXES = (*TEXT_TABLE_SUFFIXES, ".json", ".xml", ".yaml", ".yml", ".odgt", ".geojson")
_ANNOTATION_SUFFIXES = (
    *_TEXT_SUFFIXES,
    *(".mat", ".npy", ".npz", ".pts", ".cls", ".seg", ".cat", ".ann", ".label", ".box", ".gt"),
    *(".xlsx", ".xls", ".ods", ".parquet", ".pkl", ".h5", ".hdf5", ".caption"),
)
_ANNOTATION_NAME = re.compile(r"label|annot|truth|bbox|boxes|(?<![a-z])gt(?![a-z])", re.IGNORECASE)
_MASK_NAME = re.compile(
    r"mask|label|annot|seg|trimap|truth|^gt|_gt$|^(targets?|depth|alpha|matte|semantic)$",
    re.IGNORECASE,
)
_SHORTEST_TELLING_STEM = 5  # "12" or "cat" can stand in any text


def refuse_unread_annotations(source: Source, kind: str, *, has_labels: bool) -> None:
    if unread := _unread_annotations(source, has_labels):
        is_tar = storage.is_mounted(source.path) and re.search(r"\.t(ar|gz)", source.path)
        shards = "; --from webdataset reads a tar as a shard" if is_tar else ""
        raise TfrecError(
            f"{source.path} holds annotations that would not be read "
            f"({some_of(map(source.survey.relative, unread), 3)}); give a table among them as the "
            "source, export them as COCO, Pascal VOC or YOLO, or go on without them with "
            f"--from {kind}{shards}"
        )


def _unread_annotations(source: Source, has_labels: bool) -> list[str]:
    """The files that are named after an image, name images, or are called annotations."""
    survey = source.survey
    candidates = [
        path
        for path in survey.files(*_ANNOTATION_SUFFIXES)
        if not NOT_DATA.fullmatch(storage.name_of(path)) and path not in source.ledger
    ]
    if not candidates:
        return []
    walked = walk(source.path, source.excluded)
    names = {name for _, found in walked for name in filter(source.is_sample, found)}
    stems = set(map(storage.stem_of, names))
    namesakes = [path for path in candidates if _is_namesake(path, names, stems)]
    is_stray_note = len(namesakes) == 1 and len(names) > 1 and namesakes[0].lower().endswith(".txt")
    if namesakes and not (has_labels and is_stray_note):
        return namesakes
    words = names | {stem for stem in stems if len(stem) >= _SHORTEST_TELLING_STEM}
    texts = [path for path in candidates if path.lower().endswith(_TEXT_SUFFIXES)]
    if lists := [path for path in texts[:FILES_PEEKED] if _names_images(path, words)]:
        return lists
    if has_labels:  # a labels.txt beside class folders only lists them
        return []
    with_shards = {storage.parent(path) for path in survey.files("") if is_named_like_shard(path)}
    return [
        path
        for path in candidates
        if _ANNOTATION_NAME.search(survey.relative(path))
        and storage.parent(path) not in with_shards
    ]


def _is_namesake(path: str, names: set[str], stems: set[str]) -> bool:
    """As `a.json`, `a.jpg.json`, `a_polygons.json` and `gt_a.txt` are of `a.jpg`."""
    stem = storage.stem_of(path)
    longer = re.sub(r"[-_.][^\W\d_]+$", "", stem), re.sub(r"^[^\W\d_]+[-_]", "", stem)
    return stem in names or stem in stems or any(one in stems and len(one) > 2 for one in longer)


def _names_images(path: str, words: set[str]) -> bool:
    text = as_text(storage.read(path, HEAD_SIZE).replace(b"\0", b""))
    cells = re.split(r"""[\r\n\t,;|"'<>/\\]+""", text)
    return not words.isdisjoint(word for cell in cells for word in (cell.strip(), *cell.split()))


def masks_among_images(source: Source, classes: set[str]) -> str | None:
    """What shows that some of the images are the masks of others, if anything does."""
    survey = source.survey
    like_masks = set(filter(_MASK_NAME.search, classes))
    if like_masks and any(map(IMAGE_FOLDER.fullmatch, classes)):
        return some_of(sorted(classes), 3)
    if like_masks and like_masks != classes and (pair := _paired_folders(source, like_masks)):
        return pair
    if survey.masks_beside_images:
        return survey.masks_beside_images[0]
    if beside := set(beside_image_folders(survey.images)):
        for folder, (_, names) in survey.images.items():
            with_parents = accumulate(folder.split("/"), "{}/{}".format)
            if not any(map(is_jpeg_name, names)) and not beside.isdisjoint(with_parents):
                return f"{folder} lies beside a folder of images"
    seen: dict[tuple[str, ...], str] = {}
    for folder, (_, names) in survey.images.items():
        stems = tuple(map(storage.stem_of, names))
        twin = seen.setdefault(stems, folder)
        if twin != folder:
            suffixes = [set(map(storage.suffix_of, survey.images[f].names)) for f in (twin, folder)]
            if len(stems) > 1 and {".png"} in suffixes and not suffixes[0] & suffixes[1]:
                return f"{twin} and {folder} hold the same names"
    return None


def _paired_folders(source: Source, like_masks: set[str]) -> str | None:
    """A folder with a name such as `gtFine`, whose files are numbered like the other images."""
    keys: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for folder, names in walk(source.path, source.excluded):
        owner = min(like_masks.intersection(folder.split("/")), default="")
        images = (name for name in names if is_image_name(name))
        keys[owner].update(_numbers(name) for name in images if not (owner and is_jpeg_name(name)))
    for owner in sorted(like_masks):
        if len(keys[owner] & keys[""]) > len(keys[owner]) / 2:
            return f"the files in {owner} are numbered like the others"
    return None


def _numbers(name: str) -> tuple[str, ...]:
    """`town_07_leftImg8bit.png` and `town_07_gtFine_labelIds.png` both give 07."""
    stem = storage.stem_of(name)
    numbered = re.match(r".*\d(?![^\W_])", stem)
    return tuple(re.findall(r"\d+", numbered[0])) if numbered else (stem.partition("_")[0],)

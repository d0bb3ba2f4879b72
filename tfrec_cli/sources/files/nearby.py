"""Looking for the images that an annotation names, where they are in none of the usual places."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator
from itertools import islice

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources.files.survey import is_junk

_FOLDERS_TRIED = 200


class NearbyImages:
    """Those in the folders below one, the nearest first."""

    def __init__(self, top: str) -> None:
        self._top = top
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._totals = Counter[str]()
        for folder, names in islice(_image_names(top), _FOLDERS_TRIED):
            self._totals[folder] = len(names)
            for name in names:
                self._by_stem[storage.stem_of(name)].append(folder)

    def folders_for(self, spellings: Collection[str]) -> list[str]:
        """The values of `--images` that would find a good part of these paths."""
        bases, bare = Counter[str](), 0
        for *folders, name in {tuple(one.replace("\\", "/").split("/")) for one in spellings}:
            found = self._by_stem.get(storage.stem_of(name) if is_image_name(name) else name, ())
            bases.update({_without_ending(folder, folders) for folder in found})
            bare += len(found) == 1 and not folders
        if bare > max(1, len(spellings) / 4, *bases.values()):  # they lie in several folders
            return [self._top or "."]
        most = max(bases.values(), default=0)
        return [
            base or "."
            for base, hits in bases.most_common()
            if hits > most / 2
            if hits > max(1, min(len(spellings), self._totals[base] or len(spellings)) / 4)
            or hits == len(spellings) == 1
        ]


def _without_ending(folder: str, spelled: list[str]) -> str:
    parts = folder.split("/")
    for name in reversed(spelled):
        if parts[-1:] != [name]:
            break
        parts.pop()
    return "/".join(parts)


def _image_names(top: str) -> Iterator[tuple[str, list[str]]]:
    pending = deque([] if top == "/dev" else [top])  # nothing lies beside /dev/stdin
    while pending:
        folder = pending.popleft()
        try:
            folders, files = storage.reader_for(folder).entries(folder)
        except (OSError, TfrecError):
            continue
        pending += (storage.join(folder, name) for name in folders if not is_junk(name))
        yield folder, list(filter(is_image_name, files))

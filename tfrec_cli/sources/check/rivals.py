"""Two descriptions of the same images. They raise no doubt if they say the same."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Listener, Problem
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import BOXES, LABEL, STATED_SIZE, BoxFormat, Sample
from tfrec_cli.sources.classes import whole_number
from tfrec_cli.sources.files.accounting import FileLedger
from tfrec_cli.sources.formats.table.source import TableSource
from tfrec_cli.sources.kind import ClassName, Declaration, Source, SourceKind
from tfrec_cli.sources.options import SourceOptions, SourceSettings

_ROUNDING = 1.5  # pixels: formats count from 0 or from 1, and round
_Boxes = list[tuple[str, tuple[float, ...]]]


class Description(NamedTuple):
    """What one reading says of each image, by its absolute path."""

    boxes: dict[str, _Boxes]  # with the names of their classes
    labels: dict[str, object]
    splits: dict[str, str]
    sizes: dict[str, tuple[int, int]]
    are_fractions: bool
    has_faults: bool  # other than missing files

    @classmethod
    def of(cls, source: Source, kind: type[SourceKind]) -> "Description":
        """The source is listed once more, and nothing of that is reported."""
        names, samples, are_fractions, has_faults = dict[object, str](), {}, False, False
        try:
            for found in kind().read(replace(source, listener=Listener())):
                if isinstance(found, Problem):
                    has_faults |= found.is_error and found.code != "missing-file"
                elif isinstance(found, ClassName):
                    names[found.number] = found.name
                elif isinstance(found, Declaration) and isinstance(found.details, BoxFormat):
                    are_fractions = found.details.relative
                elif isinstance(found, Sample) and found.file:
                    samples[storage.absolute(found.file.path)] = found
        except TfrecError:
            has_faults = True
        fields = {path: sample.fields for path, sample in samples.items()}
        return cls(
            {
                path: [(names.get(whole_number(b.label), str(b.label)), b[:4]) for b in own[BOXES]]
                for path, own in fields.items()
                if own.get(BOXES)
            },
            {path: own[LABEL] for path, own in fields.items() if LABEL in own},
            {path: sample.split for path, sample in samples.items()},
            {path: own[STATED_SIZE] for path, own in fields.items() if STATED_SIZE in own},
            are_fractions,
            has_faults,
        )

    @classmethod
    def of_table(cls, path: str, source: Source, images: str | None = None) -> "Description":
        """It is no file that the run has used, so it has a ledger of its own."""
        options = SourceSettings.of(SourceOptions(images=images or ()))
        options = options._replace(text_encoding=source.options.text_encoding)
        own = replace(source, path=path, options=options, ledger=FileLedger(source.is_sample))
        return cls.of(own, TableSource)

    def repeats(self, other: "Description") -> bool:
        """Whether it has boxes or labels, and none that the other lacks."""
        if self.has_faults or not (self.boxes or self.labels):
            return False
        if not (
            self.boxes.keys() <= other.boxes.keys() and self.labels.keys() <= other.labels.keys()
        ):
            return False
        pairs = {(label, other.labels[path]) for path, label in self.labels.items()}
        sizes = self.sizes | other.sizes
        return len(pairs) == len(dict(pairs)) == len({b for _, b in pairs}) and all(
            _are_alike(self._in_pixels(path, sizes), other._in_pixels(path, sizes))
            for path in self.boxes
        )

    def _in_pixels(self, path: str, sizes: Mapping[str, tuple[int, int]]) -> _Boxes:
        scale = sizes.get(path, (0, 0)) * 2 if self.are_fractions else (1,) * 4
        return [
            (name, tuple(n * side for n, side in zip(corners, scale, strict=True)))
            for name, corners in self.boxes[path]
        ]


def say_the_same(source: Source, kinds: Iterable[SourceKind]) -> bool:
    """Whether each gives the same images the same boxes, as copies in two formats do."""
    first, *others = (Description.of(source, type(kind)) for kind in kinds)
    return all(
        first.repeats(one)
        and one.repeats(first)
        and all(first.splits[path] == one.splits[path] for path in first.boxes | first.labels)
        for one in others
    )


def _are_alike(own: _Boxes, others: _Boxes) -> bool:
    for name, corners in own:
        twin = next((one for one in others if one[0] == name and _are_near(one[1], corners)), None)
        if not (twin and any(corners)):
            return False
        others.remove(twin)
    return not others


def _are_near(first: Sequence[float], second: Sequence[float]) -> bool:
    return all(abs(a - b) <= _ROUNDING for a, b in zip(first, second, strict=True))

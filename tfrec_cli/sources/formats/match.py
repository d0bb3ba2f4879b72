"""Any layout of files, as the patterns of `--match` say it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.sample import FILE, IMAGE, LABEL, Field, Sample
from tfrec_cli.images.formats import NUMPY_MAGIC, is_image_name, sniff
from tfrec_cli.sources.files.survey import walk
from tfrec_cli.sources.formats.folders import refuse_options
from tfrec_cli.sources.formats.table.cells import ColumnType
from tfrec_cli.sources.kind import Found, Match, Source, SourceKind, Unannotated
from tfrec_cli.sources.layouts.companions import MATCHED, unmatched
from tfrec_cli.sources.layouts.patterns import FILES, SAMPLES, Pattern

_SIGNATURE_SIZE = 64


class MatchSource(SourceKind):
    """The files under a folder whose paths fit a pattern. Its fields are their features."""

    options: ClassVar[tuple[str, ...]] = ("match", "masks", "pair")
    borrows = ("channels_first",)

    def __init__(self) -> None:
        self._types: dict[Field, ColumnType] = defaultdict(ColumnType)

    def recognise(self, source: Source) -> Match | None:
        return None

    def read(self, source: Source) -> Iterator[Found]:
        patterns = source.options.match
        if not (patterns and source.is_dir):
            raise UsageError("--match needs a folder as the source, and a pattern without a name")
        if not source.survey.files(".npy"):
            refuse_options(source, ("channels_first",), "match")
        own, is_found = patterns.get(SAMPLES) or patterns[FILES], False
        mismatch = "it has no mask" if "match" in source.options.inferred else ""
        for found in self.matched(source, own, IMAGE if SAMPLES in patterns else FILE, mismatch):
            is_found = True
            yield found
        if not is_found:
            raise unmatched(source, own)

    def matched(
        self, source: Source, patterns: Sequence[Pattern], field: Field, mismatch: str = ""
    ) -> Iterator[Found]:
        """With `mismatch` as the reason, a file that fits no pattern is an unannotated sample."""
        for folder, names in walk(source.path, source.excluded):
            prefix = f"{source.files.readable(folder)}/" if folder else ""
            for own in names:
                name, path = (
                    prefix + source.files.readable(own),
                    storage.join(source.path, folder, own),
                )
                all_fields = (pattern.fields_of(name) for pattern in patterns)
                fields = next((one for one in all_fields if one is not None), None)
                if fields is None and not (mismatch and source.is_sample(own)):
                    continue
                if not _is_wanted(path, field, source):
                    continue
                if isinstance(file := source.files.listed(path), Problem):
                    yield file
                    continue
                sample = Sample(
                    name, {field: file}, split=split_of_match(folder, fields or {}, source)
                )
                if fields is None:
                    yield Unannotated(sample, mismatch)
                else:
                    yield sample.with_fields(self.features(fields, path))

    def features(self, fields: Mapping[str, str], path: str) -> dict[Field, object]:
        """A field whose name starts with an underscore only pairs files."""
        features: dict[Field, object] = {MATCHED: fields}
        for name, text in fields.items():
            if name == LABEL.name:
                features[LABEL] = text
            elif name != "split" and not name.startswith("_"):
                features[field := Field("value", name)] = text
                self._types[field].add(text, path)
        return features

    def finish(self) -> Iterator[Found]:
        return (column.declaration(field) for field, column in self._types.items())


def _is_wanted(path: str, field: Field, source: Source) -> bool:
    """A file with an image's name is one, or is a bad sample. Of others, the content tells."""
    if source.options.files:
        return source.is_sample(path)
    if field == FILE or is_image_name(path):
        return True
    file = source.files.stat(path)
    head = storage.read(path, _SIGNATURE_SIZE) if file and file.size else b""
    return bool(sniff(head)) or head.startswith(NUMPY_MAGIC)


def split_of_match(folder: str, fields: Mapping[str, str], source: Source) -> str:
    if source.split or "split" in fields:
        return source.split or values.as_split(fields["split"])
    if source.options.label_regex or not source.options.match:
        return source.split_within(folder.partition("/")[0])
    others = "/".join(name for name in folder.split("/") if name != fields.get(LABEL.name))
    return source.split_within(others)

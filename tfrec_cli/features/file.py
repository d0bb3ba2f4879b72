"""Any file, stored as it is: a sound, a video, a scan. And the name of a sample with no image."""

from collections.abc import Mapping
from typing import ClassVar

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import RECORD
from tfrec_cli.core.text import AN_LFS_POINTER, as_bytes, valid_text
from tfrec_cli.core.values import ValueType
from tfrec_cli.features.filetypes import file_type
from tfrec_cli.features.kind import Conversion, Encoded, FeatureKind, RecordCheck
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.images.formats import LFS_POINTER, sniff, suffix_for
from tfrec_cli.records.example import Example

_RIFF_HEAD = 8
_UNKNOWN_SIZE = 0x7FFF0000  # and above: what is streamed states such a size


class FileKind(FeatureKind):
    """A sample's value is a Blob."""

    roles: ClassVar[Mapping[str, ValueType]] = {"file": "bytes"}

    def encode(self, value: bytes, conversion: Conversion) -> Encoded:
        fault = _fault(value)
        if RECORD not in conversion.sample.fields and (not value or value.startswith(LFS_POINTER)):
            raise SampleError(f'its "{self.name}" {fault or "is an empty file"}', "bad-file")
        if fault and conversion.settings.recipe.check_pixels:
            # Some recorders state a size that is too large, and the sound plays.
            advice = "--check structure stores it"
            raise SampleError(f'its "{self.name}" {fault}; {advice}', "bad-file")
        if fault:
            conversion.tell("suspect", "bad-file", f'its "{self.name}" is stored, but {fault}')
        return {"file": [value]}

    def check(self, record: RecordCheck) -> None:
        for spec in record.spec.with_role("file"):
            for data in files_under(record.example, spec.key):
                if fault := _fault(data):
                    record.report("bad-file", f'"{spec.key}" {fault}')


class FilenameKind(FeatureKind):
    """An image stores its sample's name. This does so for a sample that has only other files."""

    roles: ClassVar[Mapping[str, ValueType]] = {"filename": "bytes"}

    def encode(self, value: None, conversion: Conversion) -> Encoded:
        return {"filename": [as_bytes(conversion.sample.name)]}

    def is_in(self, spec: RecordSpec) -> bool:
        return False


def files_under(example: Example, key: str | None) -> list[bytes]:
    """An empty value is as good as none."""
    return [data for data in example.values(key) if data and isinstance(data, bytes)]


def suffix_of_file(data: bytes, name: str | None = None) -> str:
    """By its content, or else by the name that it had."""
    _, dot, own = valid_text(name or "").rpartition(".")
    if found := file_type(data) or sniff(data):
        return suffix_for(found)
    return f".{own}" if dot and own.isalnum() and len(own) <= 8 else ".bin"


def _fault(data: bytes) -> str | None:
    if data.startswith(LFS_POINTER):
        return f"is {AN_LFS_POINTER}"
    stated = int.from_bytes(data[4:_RIFF_HEAD], "little")
    if data.startswith(b"RIFF") and len(data) < stated < _UNKNOWN_SIZE:
        return f"is cut short: it has {len(data):,} of {stated + _RIFF_HEAD:,} bytes"
    return None

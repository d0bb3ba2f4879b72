"""Naming and writing a record's pictures, for the formats that have image files."""

import os
from abc import abstractmethod

from tfrec_cli import storage
from tfrec_cli.errors import SampleError
from tfrec_cli.ops.extraction.folder import Folder, NameTemplate, safe_name
from tfrec_cli.ops.extraction.format import Format, Record
from tfrec_cli.ops.extraction.pictures import FORMAT_OF_SUFFIX, Developer, Name, Picture
from tfrec_cli.ops.jsonrecord import json_value

METADATA = "metadata.jsonl"
_UNLABELLED = "unlabelled"


class PictureFiles(Format[list[Picture]]):
    def __init__(self, folder: Folder, developer: Developer, template: str | None) -> None:
        super().__init__()
        self.folder, self.developer, self.view = folder, developer, developer.view
        self._template = NameTemplate(template) if template else None

    @abstractmethod
    def folder_for(self, record: Record) -> str: ...

    def prepare(self, record: Record) -> list[Picture]:
        stem, suffix = os.path.splitext(self._name(record))
        if suffix.lower() not in FORMAT_OF_SUFFIX:
            stem, suffix = stem + suffix, ""
        pictures = []
        for field in self.view.images:
            items = field.items(record.example)
            key = f"-{safe_name(field.key)[-40:]}" if len(self.view.images) > 1 else ""
            for number, item in enumerate(items):
                frame = f"-{number:03d}" if len(items) > 1 or field.in_sequence else ""
                name = Name(stem + key + frame, suffix, picks_format=bool(self._template))
                try:
                    picture = self.developer.picture(record.example, field, item, name)
                except SampleError as error:
                    picture = Picture(name.stem, b"", None, str(error))
                pictures.append(picture)
        return pictures

    def write(self, record: Record, pictures: list[Picture]) -> list[Picture]:
        """Return the pictures that were written, under the names that they got."""
        if not pictures:
            self.report(record, "it holds no image")
        written = []
        for picture in pictures:
            if picture.data:
                name = self.folder.write(picture.name, picture.data, record.number)
                written.append(picture._replace(name=name))
            if picture.fault:
                outcome = "written as it is stored" if picture.data else "not written"
                self.report(record, f"{outcome}: {picture.fault}")
        self.unwritten += len(pictures) - len(written)
        return written

    def _name(self, record: Record) -> str:
        stored = self.view.filename(record.example) or ""
        filename = storage.name_of(stored.replace("\\", "/")) or f"{record.number:06d}"
        if self._template:
            name = self._template.fill(self._fields(record, filename))
        else:
            name = f"{self.folder_for(record)}/{safe_name(filename)}"
        return f"_{name}" if name.startswith(f"{METADATA}/") else name

    def _fields(self, record: Record, filename: str) -> dict[str, object]:
        example = record.example
        scalars = {
            key: json_value("", feature, brief=True)
            for key, feature in example.features.items()
            if len(feature.values) == 1
        }
        label = self.view.label(example)
        return scalars | {
            "index": record.number,
            "split": record.split,
            "label": _UNLABELLED if label is None else label,
            "label_name": self.view.label_name(example) or _UNLABELLED,
            "filename": filename,
            "stem": storage.stem_of(filename),
        }

"""Writers for `extract --as`. `prepare` runs in threads, and `add` in the records' order."""

import json
import os
import shutil
import tempfile
import zipfile
from abc import ABC, abstractmethod
from collections import Counter
from typing import IO, Any

import numpy as np

from tfrec_cli import storage
from tfrec_cli.errors import SampleError
from tfrec_cli.images.pixels import Array, as_array
from tfrec_cli.ops.extraction.folder import Folder, NameTemplate, safe_name
from tfrec_cli.ops.extraction.pictures import Developer, Picture, Record
from tfrec_cli.ops.jsonrecord import json_record, json_value, text_in
from tfrec_cli.records.example import Example

_LONGEST_COLUMN = 4096
_METADATA_KEYS = ("file_name", "split", "label", "label_name", "mask", "objects")


class Format(ABC):
    def __init__(self, folder: Folder, developer: Developer) -> None:
        self.folder, self.developer, self.view = folder, developer, developer.view
        self.faults: list[str] = []
        self.left_out: set[str] = set()

    @abstractmethod
    def prepare(self, record: Record) -> Any: ...

    @abstractmethod
    def add(self, record: Record, prepared: Any) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


def example_of(record: Record) -> Example:
    if record.example is None:
        raise SampleError("it is not an Example; --as jsonl takes any payload")
    return record.example


class JsonLines(Format):
    def __init__(
        self, folder: Folder, developer: Developer, stream: IO[bytes] | None, name: str
    ) -> None:
        super().__init__(folder, developer)
        if stream is None:
            folder.refuse_existing(name)
        self._owned, self._stream = stream is None, stream or folder.create(name)

    def prepare(self, record: Record) -> bytes:
        return json.dumps(json_record(record.example, record.payload)).encode() + b"\n"

    def add(self, record: Record, prepared: bytes) -> None:
        self._stream.write(prepared)

    def close(self) -> None:
        self._stream.close() if self._owned else self._stream.flush()


class _PictureFiles(Format):
    def __init__(self, folder: Folder, developer: Developer, template: str | None) -> None:
        super().__init__(folder, developer)
        self._template = NameTemplate(template) if template else None

    @abstractmethod
    def folder_for(self, record: Record) -> str: ...

    def prepare(self, record: Record) -> list[Picture]:
        example, view = example_of(record), self.view
        found = [
            (field, n, item) for field in view.images for n, item in enumerate(field.items(example))
        ]
        filename = storage.name_of((view.filename(example) or "").replace("\\", "/"))
        if self._template:
            name = self._template.fill(self._fields(record, example, filename))
        else:
            name = f"{self.folder_for(record)}/{safe_name(filename or f'{record.number:06d}')}"
        stem, suffix = os.path.splitext(name)
        pictures = []
        for field, number, item in found:
            key = f"-{safe_name(field.key)}" if len(view.images) > 1 else ""
            frame = f"-{number:03d}" if len(found) > len(view.images) else ""
            pictures.append(
                self.developer.picture(
                    example,
                    field,
                    item,
                    stem + key + frame + suffix,
                    name_rules=bool(self._template),
                )
            )
        return pictures

    def _fields(self, record: Record, example: Example, filename: str) -> dict[str, object]:
        scalars = {
            key: json_value(key, f, brief=True)
            for key, f in example.features.items()
            if len(f.values) == 1
        }
        label = self.view.label(example)
        return scalars | {
            "index": record.number,
            "split": record.split,
            "label": "unlabelled" if label is None else label,
            "label_name": self.view.label_name(example) or "unlabelled",
            "filename": filename or record.number,
            "stem": storage.stem_of(filename) or record.number,
        }

    def write(self, record: Record, picture: Picture) -> str:
        if picture.fault:
            self.faults.append(f"{record.place}: written as it is stored, but {picture.fault}")
        return self.folder.write(picture.name, picture.data, record.number)


class Images(_PictureFiles):
    """Image files, and a metadata.jsonl with which `convert` reads them back."""

    def __init__(self, folder: Folder, developer: Developer, template: str | None) -> None:
        super().__init__(folder, developer, template)
        folder.refuse_existing("metadata.jsonl")
        self._metadata: IO[bytes] | None = None

    def folder_for(self, record: Record) -> str:
        name = self.view.label_name(example_of(record))
        return "/".join(map(safe_name, (record.split, *([] if name is None else [name]))))

    def add(self, record: Record, prepared: list[Picture]) -> None:
        example, view = example_of(record), self.view
        self._metadata = self._metadata or self.folder.create("metadata.jsonl")
        if not prepared:
            self.faults.append(f"{record.place}: it holds no image")
        row: dict[str, Any] = {"split": record.split}
        if (label := view.label(example)) is not None:
            name = view.label_name(example)
            row |= {"label": label} | ({"label_name": name} if name != str(label) else {})
        mask = self.developer.mask_file(example)
        for picture in prepared:
            name = self.write(record, picture)
            if mask and "mask" not in row:
                row["mask"] = self.folder.write(
                    f"masks/{os.path.splitext(name)[0]}{mask[0]}", mask[1], record.number
                )
            if view.has_boxes and picture.size:
                objects = self.developer.objects(example, picture.size)
                row["objects"] = {
                    key: [one[key] for one in objects]
                    for key in (objects[0] if objects else ["bbox"])
                }
            self._metadata.write(
                json.dumps({"file_name": name} | row | self._columns(example)).encode() + b"\n"
            )

    def _columns(self, example: Example) -> dict[str, Any]:
        """The features that mean nothing to tfrec, as far as a table can hold them."""
        meant = {key for role, key in self.view.roles.items() if role not in ("column", "constant")}
        meant |= {field.key for field in self.view.picture_fields}
        columns = {}
        for key, feature in sorted(example.features.items()):
            if key in meant or not feature.kind:
                continue
            is_text = feature.kind != "bytes" or all(
                len(v) <= _LONGEST_COLUMN and text_in(v) is not None for v in feature.values
            )
            if is_text and len(feature.values) <= _LONGEST_COLUMN:
                columns[f"record/{key}" if key in _METADATA_KEYS else key] = json_value(
                    key, feature
                )
            else:
                self.left_out.add(key)
        self.left_out.update((example.sequences or {}).keys() - meant)
        return columns

    def close(self) -> None:
        if self._metadata:
            self._metadata.close()


class Coco(_PictureFiles):
    def __init__(self, folder: Folder, developer: Developer, template: str | None) -> None:
        super().__init__(folder, developer, template)
        folder.refuse_existing("annotations")
        self._images: dict[str, list[dict[str, Any]]] = {}
        self._annotations: dict[str, list[dict[str, Any]]] = {}
        self._ids = {name: number for number, name in self.view.class_names.items()}
        self.left_out.update([self.view.mask.key] if self.view.mask else [])

    def folder_for(self, record: Record) -> str:
        return safe_name(record.split)

    def add(self, record: Record, prepared: list[Picture]) -> None:
        images, annotations = (
            lists.setdefault(record.split, []) for lists in (self._images, self._annotations)
        )
        for picture in prepared[:1]:
            name = self.write(record, picture).removeprefix(f"{self.folder_for(record)}/")
            width, height = picture.size or (0, 0)
            images.append(
                {"id": len(images) + 1, "file_name": name, "width": width, "height": height}
            )
            for one in self.developer.objects(example_of(record), (width, height)):
                class_name, number = one.pop("category_name"), one.pop("category", None)
                known = self._ids.setdefault(
                    class_name, max(self._ids.values(), default=0) + 1 if number is None else number
                )
                ids = {"id": len(annotations) + 1, "image_id": len(images), "category_id": known}
                annotations.append(
                    ids | {"iscrowd": 0, "area": one["bbox"][2] * one["bbox"][3]} | one
                )

    def close(self) -> None:
        categories = [
            {"id": number, "name": name}
            for name, number in sorted(self._ids.items(), key=lambda item: item[1])
        ]
        for split, images in self._images.items():
            document = {
                "images": images,
                "annotations": self._annotations[split],
                "categories": categories,
            }
            with self.folder.create(f"annotations/instances_{safe_name(split)}.json") as file:
                file.write(json.dumps(document).encode())


class Npz(Format):
    """An archive for each split. Rows wait in temporary files, so memory stays flat."""

    def __init__(
        self, folder: Folder, developer: Developer, splits: list[str], name: str | None
    ) -> None:
        super().__init__(folder, developer)
        self._names = {split: name or f"{safe_name(split)}.npz" for split in splits}
        for file_name in self._names.values():
            folder.refuse_existing(file_name)
        self._rows: dict[tuple[str, str], tuple[IO[bytes], Array]] = {}
        self._counts: Counter[str] = Counter()
        self._labels: dict[str, list[Any]] = {}
        self.left_out.update(["the boxes"] if self.view.has_boxes else [])

    def prepare(self, record: Record) -> dict[str, Array]:
        example, field = example_of(record), self.view.images[0]
        if not (items := field.items(example)):
            raise SampleError("it holds no image")
        as_stored = self.developer.mean is None
        pixels = (
            field.pixels(example, items[0])
            if as_stored
            else self.developer.pixels(example, field, items[0])
        )
        mask = self.view.marks(example).mask if self.view.mask else None
        return {"images": as_array(pixels)} | ({} if mask is None else {"masks": mask})

    def add(self, record: Record, prepared: dict[str, Array]) -> None:
        name = self._names[record.split]
        for key, row in prepared.items():
            if (name, key) not in self._rows:
                self._rows[name, key] = tempfile.TemporaryFile(), row  # noqa: SIM115
            spool, first = self._rows[name, key]
            if (row.shape, row.dtype) != (first.shape, first.dtype):
                raise SampleError(
                    f"an array needs one shape, and this is {row.shape} after {first.shape}; "
                    "use --as images"
                )
            spool.write(row.tobytes())
        if (label := self.view.label(example_of(record))) is not None or name in self._labels:
            self._labels.setdefault(name, [-1] * self._counts[name]).append(
                -1 if label is None else label
            )
        self._counts[name] += 1

    def close(self) -> None:
        for name in self._counts:
            with self.folder.create(name) as file, zipfile.ZipFile(file, "w") as archive:
                for key, (spool, first) in (
                    (k, held) for (n, k), held in self._rows.items() if n == name
                ):
                    shape = (spool.tell() // first.nbytes, *first.shape)
                    with spool, archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                        header = {"descr": first.dtype.str, "fortran_order": False, "shape": shape}
                        np.lib.format.write_array_header_1_0(member, header)
                        spool.seek(0)
                        shutil.copyfileobj(spool, member)
                if name in self._labels:
                    with archive.open("labels.npy", "w", force_zip64=True) as member:
                        np.save(member, np.array(self._labels[name]), allow_pickle=False)

"""`extract --as npz`: an archive for each split, with `images`, `labels` and `masks`."""

import shutil
import tempfile
import zipfile
from collections import defaultdict
from typing import IO

import numpy as np

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array, Label
from tfrec_cli.features.label import UNLABELLED_ID, label_of
from tfrec_cli.images.pixels import as_array
from tfrec_cli.ops.extract.export import Export, ExportRecord, without_images
from tfrec_cli.ops.extract.folder import Drafts, OutputFolder
from tfrec_cli.ops.extract.imagefiles import ImageExporter
from tfrec_cli.ops.extract.naming import safe_name


class _Spool:
    """The rows of one array. They wait in a temporary file, so memory stays flat."""

    def __init__(self, first: Array) -> None:
        self._file, self._first, self._rows = tempfile.TemporaryFile(), first, 0  # noqa: SIM115

    def add(self, row: Array) -> None:
        first = self._first
        if (row.shape, row.dtype) != (first.shape, first.dtype):
            raise SampleError(
                f"an array needs one shape, and this is {row.shape} {row.dtype} "
                f"after {first.shape} {first.dtype}; use --as images"
            )
        self._file.write(row.tobytes())
        self._rows += 1

    def save(self, target: IO[bytes]) -> None:
        shape = (self._rows, *self._first.shape)
        header = {"descr": self._first.dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(target, header)
        with self._file:
            self._file.seek(0)
            shutil.copyfileobj(self._file, target)


class NpzExport(Export[dict[str, Array]]):
    """Collects each split's arrays, and writes its archive at the end."""

    only_in_parent = ("_folder", "_spools", "_labels")

    def __init__(
        self, folder: OutputFolder, exporter: ImageExporter, splits: list[str], one_name: str | None
    ) -> None:
        super().__init__()
        self._folder, self._exporter, self._spec = folder, exporter, exporter.spec
        self._names = {split: one_name or f"{safe_name(split)}.npz" for split in splits}
        if one_name and len(self._names) > 1:
            self.not_stored["split names"] = len(self._names)
        for name in self._names.values():
            folder.refuse_existing(name)
        self._spools: dict[str, dict[str, _Spool]] = {}
        self._labels: dict[str, list[Label]] = defaultdict(list)
        self._keys = {feature.key for feature in (*self._spec.images[:1], *self._spec.masks[:1])}

    def prepare(self, record: ExportRecord) -> dict[str, Array]:
        example, feature = record.example, self._spec.images[0]
        frames = [
            as_array(self._exporter.values(example, feature, item))
            for item in feature.items(example)
        ]
        self._spec.refuse_gaps(example)
        if not frames:
            raise SampleError("it holds no image; use --as images")
        if len({frame.shape for frame in frames}) > 1:
            raise SampleError("its images differ in size; use --as images")
        is_video = feature.is_series or len(frames) > 1
        arrays = {"images": np.stack(frames) if is_video else frames[0]}
        for stored in self._spec.for_record(example).masks[:1]:
            masks = [stored.mask(example, item) for item in stored.items(example)]
            if len({mask.shape for mask in masks}) > 1:
                raise SampleError("its masks differ in size; use --as images")
            if masks:
                arrays["masks"] = np.stack(masks) if masks[1:] or stored.is_series else masks[0]
        return arrays

    def packed(
        self, record: ExportRecord, prepared: dict[str, Array], drafts: Drafts | None
    ) -> tuple[ExportRecord, dict[str, Array]]:
        return without_images(record, self._spec.images), prepared

    def add(self, record: ExportRecord, prepared: dict[str, Array]) -> None:
        name = self._names[record.split]
        if name not in self._spools:
            self._spools[name] = {key: _Spool(row) for key, row in prepared.items()}
        if prepared.keys() != self._spools[name].keys():
            raise SampleError("only some records have a mask; use --as images")
        for key, row in prepared.items():
            self._spools[name][key].add(row)
        label = label_of(record.example, self._spec)
        has_label = {self._spec.key("label")} if label is not None else set()
        self.account_for(record.example, self._spec, self._keys | has_label)
        self._labels[name].append(UNLABELLED_ID if label is None else label)

    def close(self) -> None:
        for name, spools in self._spools.items():
            with self._folder.create(name) as file, zipfile.ZipFile(file, "w") as archive:
                for key, spool in spools.items():
                    with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                        spool.save(member)
                if set(self._labels[name]) != {UNLABELLED_ID}:
                    with archive.open("labels.npy", "w", force_zip64=True) as member:
                        np.save(member, np.array(self._labels[name]), allow_pickle=False)

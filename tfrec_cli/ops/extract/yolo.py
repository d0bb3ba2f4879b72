"""`extract --as yolo` and `yolo-obb`: images, labels and a data.yaml, as Ultralytics reads them."""

import os
from collections.abc import Mapping
from typing import Any, ClassVar

import yaml

from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import plural, valid_text
from tfrec_cli.features.boxes import SLACK
from tfrec_cli.features.segmentations import Segmentation
from tfrec_cli.images.draw import drawable
from tfrec_cli.images.geometry import Size
from tfrec_cli.images.rings import (
    bounds_of,
    clipped,
    joined,
    overshoot,
    ring_around,
    turned_box_around,
)
from tfrec_cli.ops.extract.detection import ExportedImage, Object, PairedFilesExport
from tfrec_cli.ops.extract.export import ExportRecord
from tfrec_cli.ops.extract.folder import OutputFolder
from tfrec_cli.ops.extract.imagefiles import ImageExporter
from tfrec_cli.ops.extract.naming import safe_name

_CONFIG = "data.yaml"
_KEYS = {values.DEFAULT_SPLIT: "train", "trainval": "train", "valid": "val", "validation": "val"}
_OWN_KEYS = (
    "names",
    "nc",
    "path",
    "download",
    "channels",
    "task",
    "kpt_shape",
    "kpt_names",
    "flip_idx",
)


class YoloExport(PairedFilesExport):
    """Classes are numbered from 0 without gaps, so the labels are written when all are known."""

    properties: ClassVar[tuple[str, ...]] = (
        *("keypoints", "keypoint_names", "flip_idx"),
        "segmentation",
    )
    written_kinds: ClassVar[tuple[str, ...]] = ("boxes", "keypoints", "polygons", "object_masks")

    def __init__(self, folder: OutputFolder, exporter: ImageExporter, template: str | None) -> None:
        super().__init__(folder, exporter, template)
        for name in (_CONFIG, "labels"):
            folder.refuse_existing(name)
        self._skeleton: tuple[Any, Any] | None = None

    def folder_for(self, record: ExportRecord) -> str:
        return f"images/{_folder_of(record.split)}"

    def outline(self, one: Object, segmentation: Any, size: Size) -> Array | None:
        """One ring, in fractions."""
        rings, _ = clipped([ring / size for ring in Segmentation.of(segmentation, size).rings])
        return joined(rings) if rings else None

    def _task(self, outlines: int) -> str | None:
        """The loader takes only one kind of row: poses, or else outlines, or else boxes."""
        if self._skeleton:
            self.not_stored["outlines"] += outlines
        return "segment" if outlines and not self._skeleton else None

    def take(
        self, record: ExportRecord, image: ExportedImage, keys: set[str | None]
    ) -> set[str | None]:
        for one in (one for one in image.objects if "keypoints" in one.keys() & self.properties):
            skeleton = one.pop("keypoint_names"), one.pop("flip_idx", None)
            self._skeleton = self._skeleton or skeleton
            if skeleton != self._skeleton:
                raise SampleError(
                    "an earlier object has other keypoints, and YOLO has one kpt_shape; "
                    "tfrec convert --schema detection gives all the same"
                )
        return super().take(record, image, keys)

    def close(self) -> None:
        ids = {stored: number for number, stored in enumerate(sorted(self.categories))}
        images = [image for own in self.by_split.values() for image in own]
        are_outlined = [one.get("segmentation") is not None for i in images for one in i.objects]
        task = self._task(sum(are_outlined))
        if task and (plain := are_outlined.count(False)):
            self.notes.append(f"{plural(plain, 'object')} without an outline got the box's corners")
        for image in images:
            rows = (self._row(one, ids, image.size, task) for one in image.objects)
            stem = os.path.splitext(image.name.removeprefix("images/"))[0]
            self.folder.write(f"labels/{stem}.txt", "".join(rows).encode(), 0)
        if self.by_split:
            config = self._config(ids) | ({"task": task} if task else {})
            text = yaml.safe_dump(
                config, sort_keys=False, allow_unicode=True, default_flow_style=None
            )
            with self.folder.create(_CONFIG) as file:
                file.write(text.encode())

    def _row(self, one: Object, ids: Mapping[int, int], size: Size, task: str | None) -> str:
        (x, y, across, down), (width, height) = one["bbox"], size
        corners = x / width, y / height, (x + across) / width, (y + down) / height
        # The loader skips the whole image if one number is out of range.
        left, top, right, bottom = inside = drawable(corners)
        is_changed = not all(abs(a - b) < 1e-3 for a, b in zip(corners, inside, strict=True))
        self.not_stored["uncorrected boxes"] += is_changed
        numbers = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
        if task:
            ring = one.get("segmentation")
            numbers = (ring_around(inside) if ring is None else ring).ravel().tolist()
        points = one.get("keypoints") or [0] * 3 * len(self._skeleton[0] if self._skeleton else ())
        for x, y, visibility in zip(points[0::3], points[1::3], points[2::3], strict=True):
            is_inside = 0 <= x <= width and 0 <= y <= height
            self.not_stored["keypoints"] += not is_inside
            numbers += (x / width, y / height, visibility) if is_inside else (0, 0, 0)
        cells = (f"{number:.7f}".rstrip("0").rstrip(".") for number in numbers)
        return f"{ids[one['category_id']]} {' '.join(cells)}\n"

    def _config(self, ids: Mapping[int, int]) -> dict[str, Any]:
        """Without `path`, the folders are looked for beside the file."""
        config: dict[str, Any] = {"train": None, "val": None}  # the loader needs both keys
        for split in self.by_split:
            usual = _KEYS.get(split, split)
            is_taken = usual != split and (usual in self.by_split or config[usual])
            key = split if is_taken else usual
            if split in _OWN_KEYS:
                key = f"{split}_split"
            config[key] = f"images/{_folder_of(split)}"
        if lacking := [key for key in ("train", "val") if not config[key]]:
            self.notes.append(
                f"{_CONFIG} has no {' and no '.join(lacking)} images, which training needs; "
                "tfrec convert --split-ratio train=0.8,val=0.2 makes both splits"
            )
        config["names"] = {ids[n]: valid_text(self.categories[n]) for n in ids}
        if self._skeleton:
            names, flip_idx = self._skeleton
            config["kpt_shape"] = [len(names), 3]
            config |= {"flip_idx": list(flip_idx)} if flip_idx else {}
            config["kpt_names"] = {number: list(map(valid_text, names)) for number in ids.values()}
        return config


class YoloObbExport(YoloExport):
    """Each row has the four corners of a turned box."""

    properties = ("segmentation",)
    written_kinds = ("boxes", "polygons", "object_masks")

    def outline(self, one: Object, segmentation: Any, size: Size) -> Array | None:
        """A ring of four stays as it is, and any other outline gets the least box around it."""
        if not (rings := Segmentation.of(segmentation, size).rings):
            return None
        corners = rings[0] if list(map(len, rings)) == [4] else turned_box_around(rings)
        if corners is not None:
            corners = corners / size
            low, high = corners.min(axis=0), corners.max(axis=0)
            # Corners may pass the edge. The loader skips an image for a box that is larger than it.
            if max(*(high - low), overshoot((low + high) / 2) + 1) <= 1 + SLACK:
                return corners
        return ring_around(drawable(bounds_of([ring / size for ring in rings])))

    def _task(self, outlines: int) -> str:
        return "obb"


def _folder_of(split: str) -> str:
    """The loader finds the labels by the last `images` in a path."""
    return "images_" if split == "images" else safe_name(split)

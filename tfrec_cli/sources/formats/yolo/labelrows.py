"""The rows of YOLO's label files: boxes, polygons, and boxes with keypoints."""

import re
from collections.abc import Mapping

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError, TfrecError, Way
from tfrec_cli.core.sample import Box
from tfrec_cli.core.text import as_text
from tfrec_cli.features.boxes import SURELY_PIXELS
from tfrec_cli.features.keypoints import ABSENT, OCCLUDED, VISIBLE, Pose
from tfrec_cli.sources.annotations.boxfields import SourceObject, box_around, coordinate, make_box
from tfrec_cli.sources.files.survey import FILES_PEEKED, HEAD_SIZE
from tfrec_cli.sources.formats.yolo.config import PoseFormat, YoloConfig
from tfrec_cli.sources.kind import Source

_MARGIN = 0.15  # of a box's side: a keypoint can lie a little outside it
_ROWS_JUDGED = 2000
_AS_POLYGONS = Way("to read them as polygons", {"polygons": True})
_SCORE_AND_ID = re.compile(r"(0\.\d+|1) [1-9]\d*")


class RowReader:
    """Reads rows, and notices where those that it took for polygons are more likely poses."""

    def __init__(self, source: Source, config: YoloConfig) -> None:
        self._source, self._config = source, config
        self._long_rows: list[list[float]] = []
        self._first_long_row = ""
        self._has_polygons = config.task in ("segment", "obb") or bool(
            source.options.outline_fields
        )
        self._is_tracked: dict[str, bool] = {}  # by folder
        self._boxes = self._large_boxes = 0

    @property
    def in_pixels(self) -> bool:
        """Rows in another convention than YOLO's own may be in another unit too."""
        return self._large_boxes > self._boxes / 2

    def read(
        self, words: list[str], path: str, line: int, ids: Mapping[int, int] | None
    ) -> SourceObject:
        """`ids` has the class of each id, if the file's folder has a list of its own."""
        names = ids or self._config.classes.names
        if _ends_like_a_track(words) and self._has_track(words, path):
            words = words[:-2]
            self._source.omit("scores")
            self._source.omit("track ids")
        try:
            first, *numbers = map(coordinate, words)
        except ValueError:
            first, numbers = 0.0, []
        poses, rest = self._config.poses, numbers[4:]
        if poses:
            numbers = numbers[:4]
        elif len(numbers) == 5 or (self._has_polygons and _ends_in_score(numbers)):
            numbers = numbers[:-1]
            self._source.omit("scores")
        if not first.is_integer() or first < 0 or len(numbers) < 4 or len(numbers) % 2:
            advice = "; keypoints need kpt_shape in data.yaml" if len(numbers) > 6 else ""
            row = " ".join(words)
            cause = f'expected a class id and a box or a polygon, not "{row:.60}"{advice}'
            raise SampleError(cause, "bad-box")
        label = int(first)
        if names and label not in names:
            cause = f"the class {label} is not among the {len(names)} names, which count from 0"
            raise SampleError(cause, "bad-box")
        label = ids[label] if ids else label
        if len(numbers) == 4:
            pose = self._pose(rest, label, poses) if poses and rest else None
            return SourceObject(self._box(numbers, label), pose=pose)
        if len(self._long_rows) < _ROWS_JUDGED:
            self._long_rows.append(numbers)
            self._first_long_row = self._first_long_row or f"{path}:{line}"
        self._source.omit_outlines("polygons")
        return SourceObject(Box(*box_around(numbers), label), [numbers])

    def _box(self, numbers: list[float], label: int) -> Box:
        if box_format := self._source.options.box_format:
            self._boxes += 1
            self._large_boxes += max(numbers) > SURELY_PIXELS
            return make_box(numbers, box_format, label, {})
        x, y, width, height = numbers
        return Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2, label)

    def _has_track(self, words: list[str], path: str) -> bool:
        """A tracker ends a row with a score and an id. The id 1 could also be a corner's y."""
        if poses := self._config.poses:
            return len(words) == 7 + len(poses.usual.names) * poses.numbers_each
        if not len(words) % 2:
            return False
        if (folder := storage.parent(path)) not in self._is_tracked:
            self._is_tracked[folder] = self._are_tracks(path)
        return self._is_tracked[folder]

    def _are_tracks(self, path: str) -> bool:
        folder = storage.parent(path)
        names = [n for n in storage.reader_for(folder).entries(folder)[1] if n.endswith(".txt")]
        spread = (storage.join(folder, n) for n in names[:: len(names) // FILES_PEEKED + 1])
        heads = (as_text(storage.read(one, HEAD_SIZE)) for one in dict.fromkeys((path, *spread)))
        lines = (one for h in heads for one in h.splitlines()[: -1 if h[HEAD_SIZE - 1 :] else None])
        rows = [row for row in map(str.split, lines) if len(row) >= 7 and len(row) % 2]
        if not all(map(_ends_like_a_track, rows)):
            return False
        if any(row[-1] != "1" for row in rows) or self._config.task == "detect":
            return True
        if self._has_polygons or any(row[-2].isdecimal() for row in rows):
            return False
        raise TfrecError(
            f"{path}: the rows can be read as polygons, or as a tracker's with a score and the id "
            "1; add `task: segment` to a data.yaml for polygons, or `task: detect` for tracks",
            ways=[_AS_POLYGONS],
        )

    def _pose(self, numbers: list[float], label: int, poses: PoseFormat) -> Pose:
        skeleton, each = poses.by_class.get(label, poses.usual), poses.numbers_each
        if len(numbers) == (wanted := len(skeleton.names) * each) + 1:
            self._source.omit("scores")
        elif len(numbers) != wanted:
            cause = f"kpt_shape asks for {wanted} numbers after the box, and not {len(numbers)}"
            raise SampleError(cause, "bad-keypoints")
        triples: list[float] = []
        for x, y, *flag in (numbers[start : start + each] for start in range(0, wanted, each)):
            if flag:
                visibility = flag[0]
            elif min(x, y) < 0 or x == y == 0:
                visibility = ABSENT
            else:
                visibility = VISIBLE
            if 0 < visibility < 1:  # a model's confidence, which Ultralytics reads as labelled
                self._source.omit("keypoint scores")
                visibility = VISIBLE if x or y else ABSENT
            elif visibility not in (ABSENT, OCCLUDED, VISIBLE):
                raise SampleError(f"a keypoint has the visibility {visibility:g}", "bad-keypoints")
            triples += x, y, visibility
        return Pose(skeleton, triples)

    def refuse_poses(self) -> None:
        """All poses have one length, and their first four numbers are a box around the others."""
        rows = self._long_rows
        if self._has_polygons or len(set(map(len, rows))) != 1:
            return
        if sum(map(_could_be_pose, rows)) >= 0.8 * len(rows):
            raise TfrecError(
                f"{self._first_long_row}: the rows can be read as polygons or as boxes with "
                "keypoints; add `task: segment` to a data.yaml for polygons, or "
                "`kpt_shape: [POINTS, 2 or 3]` for keypoints",
                ways=[_AS_POLYGONS],
            )


def _ends_in_score(numbers: list[float]) -> bool:
    """After the points of a polygon."""
    return len(numbers) > 6 and len(numbers) % 2 == 1 and 0 < numbers[-1] < 1


def _ends_like_a_track(words: list[str]) -> bool:
    return len(words) >= 7 and bool(_SCORE_AND_ID.fullmatch(" ".join(words[-2:])))


def _keypoints(numbers: list[float], numbers_each: int) -> list[tuple[float, float]]:
    """The points that are labelled. The others are all zeros."""
    pairs = zip(numbers[0::numbers_each], numbers[1::numbers_each], strict=False)
    return [(x, y) for x, y in pairs if x > 0 or y > 0]


def _could_be_pose(numbers: list[float]) -> bool:
    (x, y, width, height), rest = numbers[:4], numbers[4:]
    if max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2) > 0.52:  # no box in the image
        return False
    has_visibility = len(rest) % 3 == 0 and set(rest[2::3]) <= {0, 1, 2}
    points, reach = _keypoints(rest, 3 if has_visibility else 2), 0.5 + _MARGIN
    inside = sum(abs(a - x) <= reach * width and abs(b - y) <= reach * height for a, b in points)
    return inside >= 0.8 * len(points)

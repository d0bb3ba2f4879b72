"""The rows of YOLO's label files: boxes, polygons, and boxes with keypoints."""

from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import Box
from tfrec_cli.features.keypoints import ABSENT, OCCLUDED, VISIBLE, Pose
from tfrec_cli.sources.annotations.boxfields import SourceObject, coordinate
from tfrec_cli.sources.formats.yolo.config import PoseFormat, YoloConfig
from tfrec_cli.sources.kind import Source

_MARGIN = 0.15  # of a box's side: a keypoint can lie a little outside it
_ROWS_JUDGED = 2000


class RowReader:
    """Reads rows, and notices where those that it took for polygons are more likely poses."""

    def __init__(self, source: Source, config: YoloConfig) -> None:
        self._source, self._config = source, config
        self._long_rows: list[list[float]] = []
        self._first_long_row = ""

    def read(self, words: list[str], place: str) -> SourceObject:
        names = self._config.names
        try:
            first, *numbers = map(coordinate, words)
        except ValueError:
            first, numbers = 0.0, []
        poses, rest = self._config.poses, numbers[4:]
        if poses:
            numbers = numbers[:4]
        elif len(numbers) == 5:
            numbers = numbers[:4]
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
        if len(numbers) == 4:
            x, y, width, height = numbers
            box = Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2, label)
            return SourceObject(
                box, pose=self._pose(rest, label, poses) if poses and rest else None
            )
        if len(self._long_rows) < _ROWS_JUDGED:
            self._long_rows.append(numbers)
            self._first_long_row = self._first_long_row or place
        if not self._source.options.instance_masks:
            self._source.omit("polygons")
        across, down = numbers[0::2], numbers[1::2]
        return SourceObject(Box(min(across), min(down), max(across), max(down), label), [numbers])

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
        if self._config.has_polygons or len(set(map(len, rows))) != 1:
            return
        if sum(map(_could_be_pose, rows)) >= 0.8 * len(rows):
            raise TfrecError(
                f"{self._first_long_row}: the rows can be read as polygons or as boxes with "
                "keypoints; add `task: segment` to a data.yaml for polygons, or "
                "`kpt_shape: [POINTS, 2 or 3]` for keypoints"
            )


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

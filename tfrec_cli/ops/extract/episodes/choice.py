"""The export for records with a time axis, or the reason why there is none."""

from typing import Any

from tfrec_cli.core.errors import TfrecError, Way
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.features.steps import streams_in
from tfrec_cli.images.videowriter import exact_rate
from tfrec_cli.ops.extract.episodes.cameras import cameras_in, picture_streams, rate_key
from tfrec_cli.ops.extract.episodes.files import Mp4Export
from tfrec_cli.ops.extract.episodes.lerobot import LerobotExport
from tfrec_cli.ops.extract.export import Export
from tfrec_cli.ops.extract.folder import OutputFolder

WITH_RATES = ("mp4", "lerobot")


def timed_export(
    kind: str, fps: float | None, spec: RecordSpec, folder: OutputFolder, place: str
) -> Export[Any]:
    if not streams_in(spec):
        raise TfrecError(
            f"{place}: --as {kind} is for episodes and clips, and the records have no time axis: "
            "no feature lists, and no steps that a features.json beside them declares",
            ways=[Way("to write every feature as JSON", {"as_": "jsonl", "fps": None})],
        )
    rate = exact_rate(fps) if fps else None
    if kind == "lerobot":
        if not (rate or rate_key(spec)):
            raise TfrecError(
                f"{place}: LeRobot needs the steps in a second, and the records do not state them",
                ways=[Way("if the robot recorded 10", {"fps": 10})],
            )
        return LerobotExport(folder, spec, rate)
    if not cameras_in(spec):
        ways = [
            Way(f'to show "{one.name}" as a photo', {"kinds": [f"{one.key}=image"]})
            for one in picture_streams(spec)
        ]
        raise TfrecError(
            f"{place}: --as mp4 is for photos, and the steps have none",
            spec.undecided,
            [*ways, Way("to write every feature as JSON", {"as_": "jsonl", "fps": None})],
        )
    return Mp4Export(folder, spec, rate)

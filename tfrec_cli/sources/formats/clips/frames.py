"""A folder of numbered images as the frames of one clip."""

import re
from collections.abc import Sequence

from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.imports import require
from tfrec_cli.core.sample import CLIP, Blob, Deferred
from tfrec_cli.core.text import some_of
from tfrec_cli.features.clip import ClipFormat, deferred_clip
from tfrec_cli.sources.kind import Declaration, Source

_NUMBER = re.compile(r"([0-9]+)")


def clip_of_frames(source: Source, path: str, names: Sequence[str]) -> Deferred | Problem:
    """`names` are the images in a folder. Those that `--frames` leaves out are not read."""
    series = {tuple(_NUMBER.split(name)[::2]): name for name in reversed(names)}
    by_number = {tuple(map(int, _NUMBER.findall(name))): name for name in names}
    if len(series) > 1 or len(by_number) < len(names):
        seen = some_of(sorted(series.values() if len(series) > 1 else names), 3)
        cause = f"its images are not one numbered series ({seen}); see --exclude"
        return Problem("skipped", "bad-frames", path, cause)
    names = [by_number[numbers] for numbers in sorted(by_number)]
    if (wanted := source.options.frames) and not source.options.fps:
        names = [names[(2 * n + 1) * len(names) // (2 * wanted)] for n in range(wanted)]
    elif wanted and len(names := names[:wanted]) < wanted:
        cause = f"it has only {len(names):,} of {wanted:,} frames"
        return Problem("skipped", "short-clip", path, cause)
    files: list[Blob] = []
    for name in names:
        if isinstance(file := source.files.listed(f"{path}/{name}"), Problem):
            return file
        files.append(file)
    return deferred_clip(files)


def declared_clips(source: Source, *, are_videos: bool) -> Declaration:
    fps, frames = source.options.fps, source.options.frames
    if are_videos:
        require("av", "video", "reading videos")
    elif fps:
        source.note_once(
            f"frames in folders are taken to be {fps:g} a second, and none is left out for that"
        )
    else:
        source.note_once(
            "frames in folders have no times, so these records have none; --fps states their rate"
        )
    return Declaration(CLIP, ClipFormat(are_videos, fps, frames, source.records.max_record_size))

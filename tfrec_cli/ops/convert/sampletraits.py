"""The splitter's traits of a source's samples. Few files are read to find the identical ones."""

from array import array
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import TypeVar, cast

import numpy as np

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.sample import BARE, CLIP, IMAGE, Array, Blob, Deferred, Sample
from tfrec_cli.features.clip import hash_of_files
from tfrec_cli.features.kind import classes_of_source
from tfrec_cli.ops.convert.encoder import Encoder
from tfrec_cli.ops.convert.sampleparts import SamplePart, parts_of
from tfrec_cli.ops.convert.work import SampleFeed, read_records, runs_in_files
from tfrec_cli.ops.select.screen import run_on_parts
from tfrec_cli.ops.split.traits import (
    IDENTITY,
    SampleClasses,
    Traits,
    digests,
    name_digests,
    record_identities,
)
from tfrec_cli.pipeline.executors.base import Executor, Tick
from tfrec_cli.records.block import RecordBlock
from tfrec_cli.records.framing import FOOTER_SIZE, HEADER_SIZE
from tfrec_cli.records.reader import runs_of
from tfrec_cli.sources.samples import labels_in
from tfrec_cli.storage.members import DamagedMember

T = TypeVar("T")
_PIECE = 4096


def traits_of_samples(feed: SampleFeed, executor: Executor, listener: Listener) -> Traits:
    def for_rows(function: Callable[[SamplePart, Tick], T], rows: Array, title: str) -> list[T]:
        entries = array("q", np.asarray(feed.entries)[rows].tobytes())
        parts = parts_of(
            SampleFeed(feed.split, feed.samples, entries, feed.encoder), executor.workers
        )
        return run_on_parts(function, parts, executor, listener, title)

    listed = for_rows(_listed, np.arange(len(feed)), "splitting")
    traits = Traits.joined([one for one, _ in listed])
    sizes, crcs = np.concatenate([files for _, files in listed]).T
    identities, rows = traits.identities, np.flatnonzero(sizes)
    if CLIP in feed.encoder.kinds:  # one clip stands for its video, whose name joins the others
        keys = np.c_[identities["name"][rows], sizes[rows].astype(np.uint64)]
        rows = np.sort(rows[np.unique(keys, axis=0, return_index=True)[1]])
    # A file that stands beside records or arrays, or has no name, can only be known by its bytes.
    if not identities["image"].any() and identities["name"][rows].all():
        rows = rows[_repeats(sizes[rows])]
        if crcs[rows].all():  # a zip has them
            rows = rows[_repeats(crcs[rows])]
        elif len(large := rows[sizes[rows] > _PIECE]):
            pieces = for_rows(partial(_file_digests, _piece_of), large, "comparing files")
            rows = np.setdiff1d(rows, large[~_repeats(np.concatenate(pieces))])
    if len(rows):
        are_clips = CLIP in feed.encoder.kinds
        task = _clip_digests if are_clips else partial(_file_digests, storage.read_blob)
        whole = for_rows(task, rows, "comparing files")
        identities["image"][rows] = np.concatenate(whole)
    return traits


def _repeats(keys: Array) -> Array:
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.asarray(counts[inverse] > 1)


def _listed(part: SamplePart, tick: Tick) -> tuple[Traits, Array]:
    """With the size and the CRC of each sample's file, or 0."""
    encoder, samples, _ = part.work
    traits, files = [], list[tuple[int, int]]()
    for source, own in groupby(samples, lambda sample: sample.source):
        if source in encoder.forms:
            batches = _of_records(own, encoder, source)
        else:
            batches = ((some, _of_samples(some)) for some in runs_of(own, lambda _: (1, 0)))
        for some, identities in batches:
            traits.append(Traits.of(identities, (_classes(one, encoder) for one in some)))
            blobs = (_file_of(one, encoder) for one in some)
            files += (
                (one.size, one.member.crc if one.member else 0) if one else (0, 0) for one in blobs
            )
            tick(len(some))
    return Traits.joined(traits), np.array(files, np.int64)


def _of_records(
    samples: Iterator[Sample], encoder: Encoder, source: int
) -> Iterator[tuple[list[Sample], Array]]:
    read = (
        pair for run in runs_in_files(samples) for pair in zip(run, read_records(run), strict=True)
    )
    for pairs in runs_of(read, lambda pair: (1, len(pair[1]))):
        block = RecordBlock.of_payloads([framed[HEADER_SIZE:-FOOTER_SIZE] for _, framed in pairs])
        yield [sample for sample, _ in pairs], record_identities(block, encoder.forms[source].spec)


def _of_samples(samples: list[Sample]) -> Array:
    found = np.zeros(len(samples), IDENTITY)
    found["name"] = name_digests(sample.name for sample in samples)
    images = [sample.fields.get(IMAGE) for sample in samples]
    if any(isinstance(one, np.ndarray) for one in images):
        found["image"] = digests(
            one.tobytes() if isinstance(one, np.ndarray) else b"" for one in images
        )
    rows = [row for row, image in enumerate(images) if image is None]
    cells = (map(_without_place, samples[row].fields.values()) for row in rows)
    found["own"][rows] = digests(ascii(list(own)).encode() for own in cells)
    return found


def _without_place(cell: object) -> object:
    """What waits in the staging folder has the hash of its content for a version."""
    return [file.version for file in cell.files] if isinstance(cell, Deferred) else cell


def _classes(sample: Sample, encoder: Encoder) -> SampleClasses:
    classes = classes_of_source(encoder.settings.classes, sample.source)
    return tuple(filter(None, map(classes.get, labels_in(sample, encoder.kinds))))


def _file_of(sample: Sample, encoder: Encoder) -> Blob | None:
    """Its image, or else its first file. One that is too large is refused later."""
    if clip := sample.fields.get(CLIP):  # a video is never read at once
        return cast("Blob", clip.files[len(clip.files) // 2])
    file = sample.fields.get(IMAGE)
    if file is None:
        file = next((one for field, one in sample.fields.items() if field.kind == "file"), None)
    return file if isinstance(file, Blob) and file.size <= encoder.max_record_size else None


def _file_digests(read: Callable[[Blob], bytes], part: SamplePart, tick: Tick) -> Array:
    def content(file: Blob) -> bytes:
        try:
            return read(file)
        except (FileNotFoundError, PermissionError, DamagedMember):
            return b""  # it is reported when its turn comes to be written

    encoder, samples, _ = part.work
    files = list(filter(None, (_file_of(sample, encoder) for sample in samples)))
    found = digests(storage.store_for(files[0].stored_in).overlap(content, files))
    tick(len(files))
    return found


def _clip_digests(part: SamplePart, tick: Tick) -> Array:
    """Of the whole video, or of all the frames."""

    def content(sample: Sample) -> bytes:
        tick(1)
        try:
            return hash_of_files(sample.fields[CLIP].files).to_bytes(8)
        except (FileNotFoundError, PermissionError, DamagedMember):
            return b""

    return digests(map(content, part.work.samples))


def _piece_of(file: Blob) -> bytes:
    start = (file.size - _PIECE) // 2
    if file.member and file.member.method != BARE:
        return storage.read_blob(file)[start : start + _PIECE]
    return storage.read_blob(file._replace(offset=(file.offset or 0) + start, size=_PIECE))

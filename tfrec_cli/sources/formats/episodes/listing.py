"""An episode's streams under RLDS's keys, as a sample."""

import marshal
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.hashes import hash_of
from tfrec_cli.core.sample import Array, Blob, Deferred, Field, Member, Sample
from tfrec_cli.features.stream import BEYOND_FLOAT32, FILES, StreamFormat
from tfrec_cli.images.formats import sniff
from tfrec_cli.schemas.keys import RLDS, SCHEMAS, STEP_DTYPES
from tfrec_cli.sources.kind import Declaration, Found


class Stream(NamedTuple):
    """One feature of an episode."""

    format: StreamFormat
    value: Any  # Deferred, unless it is short


class ListedEpisode(NamedTuple):
    """As a source lists it."""

    name: str
    origin: str
    split: str
    streams: Mapping[str, Stream]  # by key


def as_samples(episodes: Iterable[ListedEpisode | Problem]) -> Iterator[Found]:
    seen = set[tuple[str, StreamFormat]]()
    for episode in episodes:
        if isinstance(episode, Problem):
            yield episode
            continue
        for key, (own, _) in episode.streams.items():
            usual = STEP_DTYPES.get(key)
            if usual and own.shape in ((), (1,)) and (own.dtype == "string") == (usual == "string"):
                own = StreamFormat(usual, (), own.per_step)
            if (key, own) not in seen:
                seen.add((key, own))
                yield Declaration(
                    Field("stream", key), own._replace(origin=episode.name or episode.origin)
                )
        fields = {Field("stream", key): one.value for key, one in episode.streams.items()}
        name = "" if SCHEMAS[RLDS].keys["filename"] in episode.streams else episode.name
        yield Sample(name, fields, episode.origin, episode.split)


def format_of(some: Array, *, per_step: bool = True) -> StreamFormat:
    """That of a stream, from some of its steps. Text and files are objects."""
    shape = some.shape[per_step:]
    if some.dtype.kind in "OSU":
        if not all(isinstance(one, str | bytes) for one in some.flat):
            raise SampleError("it holds neither numbers of one shape nor text", "bad-row")
        first = some.flat[0] if some.size and per_step and not shape else None
        is_file = isinstance(first, bytes) and sniff(first) in ("jpeg", "png")
        return StreamFormat(FILES if is_file else "string", shape, per_step)
    if some.dtype.kind not in "biuf" or some.dtype.itemsize > 8 or 0 in shape:
        raise SampleError(
            f"it holds {some.dtype} of the shape {some.shape}, which no feature can", "bad-row"
        )
    finite = abs(some[np.isfinite(some)]) if some.dtype.name == "float64" else np.zeros(0)
    return StreamFormat(some.dtype.name, shape, per_step, bool((finite >= BEYOND_FLOAT32).any()))


def constant(value: Any) -> Stream:
    """A short value of the whole episode."""
    return Stream(format_of(np.array(value), per_step=False), value)


class Spool:
    """Holds streams in the staging folder, where their source cannot be read by episode."""

    def __init__(self, path: str, file: BinaryIO) -> None:
        self._path, self._file = path, file

    def add(self, values: Array, name: str, *, per_step: bool = True) -> Stream:
        """`name` is the file that messages speak of."""
        own, is_numbers = format_of(values, per_step=per_step), values.dtype.kind not in "OSU"
        data = values.tobytes() if is_numbers else marshal.dumps(values.tolist(), 2)
        place = Member(self._path, self._file.tell(), len(data))
        self._file.write(data)
        blob = Blob(name, len(data), hash_of(data), member=place)
        arguments = (values.dtype.str, values.shape) if is_numbers else ()
        return Stream(own, Deferred(f"{__name__}:read_spooled", (blob,), arguments))


def read_spooled(files: Sequence[Blob], dtype: str = "", shape: tuple[int, ...] = ()) -> Any:
    data = storage.read_blob(files[0])
    return np.frombuffer(data, dtype).reshape(shape) if dtype else marshal.loads(data)

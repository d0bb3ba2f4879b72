"""The kinds of source that give episodes."""

import contextlib
from collections.abc import Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.text import natural_key
from tfrec_cli.schemas.keys import RLDS
from tfrec_cli.sources.files.shardfiles import shard_files
from tfrec_cli.sources.formats.table.rows import rows_of
from tfrec_cli.sources.kind import Certainty, Found, Match, Source, SourceKind
from tfrec_cli.storage.archives import in_place, scratch_file

if TYPE_CHECKING:  # it needs NumPy
    from tfrec_cli.sources.formats.episodes.listing import Spool

_SUFFIXES = (".hdf5", ".h5", ".hdf")
_TRAIN = "train"  # trainers ask for it by this name
_INFO = "meta/info.json"


class EpisodesSource(SourceKind):
    """HDF5 files, or nested rows from Python."""

    schema = RLDS

    def recognise(self, source: Source) -> Match | None:
        options, is_dir = source.options, source.is_dir
        paths = source.survey.files(*_SUFFIXES) if is_dir else [source.path]
        match = Match.by_first(list(filter(_is_hdf5_name, paths)), Certainty.OWN)
        if options.schema or not match:
            return match if options.schema == RLDS else None
        wants_images = options.image_key or options.label_key or (is_dir and source.survey.images)
        if wants_images or not (find_spec("h5py") and (file := source.files.stat(paths[0]))):
            return None
        from tfrec_cli.sources.formats.episodes import hdf5

        with contextlib.suppress(SampleError), hdf5.opened(file) as root:
            return match if hdf5.has_actions(hdf5.episode_groups(root)[0]) else None
        return None

    def read(self, source: Source) -> Iterator[Found]:
        from tfrec_cli.sources.formats.episodes import hdf5, listing, rows

        if given := rows_of(source):
            name = f"{source.split} rows" if source.split else "rows"
            with _spool_for(source, name) as spool:
                yield from listing.as_samples(
                    rows.episodes_of(given, name, source.split or _TRAIN, spool)
                )
            return
        for file in sorted(
            shard_files(source, _is_hdf5_name), key=lambda one: natural_key(one.path)
        ):
            if file.member:
                file = file._replace(member=in_place(file, lambda: source.records.scratch(())))
            name = (
                source.survey.relative(file.path) if source.is_dir else storage.name_of(file.path)
            )
            split = source.split_within(storage.parent(name))
            split = _TRAIN if split == values.DEFAULT_SPLIT and not source.split else split
            yield from listing.as_samples(
                hdf5.episodes_in(file, source.files.readable(name), split, source)
            )


class LeRobotSource(SourceKind):
    """A dataset in LeRobot's format."""

    schema = RLDS

    def recognise(self, source: Source) -> Match | None:
        is_own = source.is_dir and _INFO in source.survey.others
        is_own = is_own and "codebase_version" in source.head(storage.join(source.path, _INFO))
        return Match(_INFO, Certainty.OWN) if is_own else None

    def read(self, source: Source) -> Iterator[Found]:
        from tfrec_cli.sources.formats.episodes import lerobot, listing

        if not (source.is_dir and _INFO in source.survey.others):
            raise TfrecError(f"{source.path}: expected a folder with {_INFO}")
        with _spool_for(source, source.path) as spool:
            try:
                yield from listing.as_samples(lerobot.LeRobotFolder(source, spool).episodes())
            except (
                KeyError,
                TypeError,
                ValueError,
                AttributeError,
                RuntimeError,
                ZeroDivisionError,
            ) as error:
                cause = f"it lacks {error}" if isinstance(error, KeyError) else error
                raise TfrecError(
                    f"{source.path}: not as LeRobot 2 or 3 writes it: {cause}"
                ) from error


def _is_hdf5_name(path: str) -> bool:
    return path.lower().endswith(_SUFFIXES)


@contextlib.contextmanager
def _spool_for(source: Source, name: str) -> "Iterator[Spool]":
    from tfrec_cli.sources.formats.episodes.listing import Spool

    path = scratch_file(source.records.scratch(()), "streams", name, source.split)
    with storage.store_for(path).create_scratch(path) as file:
        yield Spool(path, file)

"""Episodes in HDF5: a group for each, as in LIBERO and robomimic, or a file, as in ALOHA."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.errors import SampleError, errors_about
from tfrec_cli.core.imports import require
from tfrec_cli.core.sample import Array, Blob, Deferred
from tfrec_cli.core.text import as_text, natural_key
from tfrec_cli.images.formats import sniff
from tfrec_cli.schemas.keys import ACTION, INSTRUCTION, IS_TERMINAL, REWARD
from tfrec_cli.sources.files.locate import rejection
from tfrec_cli.sources.formats.episodes.listing import ListedEpisode, Stream, constant, format_of
from tfrec_cli.sources.kind import Source

_KEYS = {
    **dict.fromkeys(("action", "actions"), ACTION),
    **dict.fromkeys(("obs", "observation", "observations"), "steps/observation"),
    "rewards": REWARD,
    "dones": IS_TERMINAL,
}
_NUMBERED = re.compile(r"(demo|ep(isode)?|traj(ectory)?)?[-_]?\d+", re.IGNORECASE)
_PADDING = "compress_len"  # ALOHA's lengths of the image files that it pads to one width


@contextlib.contextmanager
def opened(file: Blob) -> Iterator[Any]:
    h5py = require("h5py", "hdf5", "reading HDF5")
    with contextlib.ExitStack() as stack:
        is_local = storage.is_on_disk(file)
        target = (
            file.path if is_local else stack.enter_context(storage.open_blob(file, scattered=True))
        )
        try:
            yield stack.enter_context(h5py.File(target, "r"))
        except (OSError, RuntimeError, KeyError, ValueError, TypeError) as error:
            if isinstance(error, FileNotFoundError | PermissionError):
                raise
            raise SampleError(f"it is cut short or damaged ({error})", "unreadable") from error


def _members(group: Any) -> dict[str, Any]:
    """A link to another file is never followed."""
    import h5py

    own = (
        name for name in group if not isinstance(group.get(name, getlink=True), h5py.ExternalLink)
    )
    return {name: member for name in own if (member := group.get(name)) is not None}


def _is_group(member: Any) -> bool:
    return hasattr(member, "keys")


def has_actions(group: Any) -> bool:
    return any(_KEYS.get(name) == ACTION for name in group)


def episode_groups(file: Any) -> list[Any]:
    """Numbered groups side by side, at the top or one level down; or else the whole file."""
    for parent in () if has_actions(file) else (file, *filter(_is_group, _members(file).values())):
        groups = {name: one for name, one in _members(parent).items() if _is_group(one)}
        own = [
            name
            for name, one in groups.items()
            if _NUMBERED.fullmatch(name) or (name[-1].isdigit() and has_actions(one))
        ]
        if own:
            return [groups[name] for name in sorted(own, key=natural_key)]
    return [file]


def episodes_in(
    file: Blob, name: str, split: str, source: Source
) -> Iterator[ListedEpisode | Problem]:
    try:
        with opened(file) as root:
            groups, splits = episode_groups(root), {} if source.split else _listed_splits(root)
            if groups != [root]:
                _omit_others(root, groups, source)
            for group in groups:
                inner = group.name.strip("/")
                try:
                    streams = _streams(group, file)
                except SampleError as error:
                    yield rejection(error, file.path, inner)
                    continue
                own = splits.get(storage.name_of(inner), split)
                yield ListedEpisode(f"{name}{group.name}".rstrip("/"), inner, own, streams)
    except SampleError as error:
        yield rejection(error, file.path)


def _omit_others(root: Any, groups: Sequence[Any], source: Source) -> None:
    names = {one.name for one in groups} | {groups[0].parent.name, "/mask"}
    beside = {**_members(root), **{f"/{k}": v for k, v in _members(groups[0].parent).items()}}
    source.omit(
        "HDF5 members outside the episodes", len({one.name for one in beside.values()} - names)
    )


def _listed_splits(root: Any) -> dict[str, str]:
    """robomimic lists the groups of `train` and of `valid` under `mask`."""
    lists = _members(mask) if _is_group(mask := _members(root).get("mask")) else {}
    named = (
        (name, one)
        for name, one in sorted(lists.items())
        if name in ("train", *values.HELD_OUT_SPLITS)
    )
    return {as_text(bytes(group)): split for split, one in named for group in one[()]}


def _streams(group: Any, file: Blob) -> dict[str, Stream]:
    datasets: dict[str, Any] = {}
    group.visititems(lambda name, one: None if _is_group(one) else datasets.update({name: one}))
    if group.attrs.get("compress"):
        datasets.pop(_PADDING, None)
    streams = {}
    for owner in dict.fromkeys((group.file["/"], group.parent, group)):
        for name, value in owner.attrs.items():
            with errors_about(f"the attribute {name}"):
                own = format_of(_plain(value), per_step=False)
            place = Deferred(f"{__name__}:read_attribute", (file,), (owner.name, name))
            streams[_key_of_value(name)] = Stream(own, place)
            if name == "problem_info":  # LIBERO's
                with contextlib.suppress(ValueError, KeyError, TypeError):
                    text = "".join(json.loads(value)["language_instruction"])
                    streams[INSTRUCTION] = constant(text.strip('"'))
    for name, dataset in datasets.items():
        with errors_about(name):
            if dataset.external or dataset.is_virtual or dataset.shape is None:
                raise SampleError("its values are not in this file", "unreadable")
            per_step = bool(dataset.shape)
            is_small = per_step and dataset.dtype.name == "float64" and dataset.ndim <= 2
            some = dataset[()] if is_small or not per_step else _first_step(dataset)
            own = format_of(_plain(some), per_step=per_step)
        first, slash, rest = name.partition("/")
        key = _KEYS.get(first, f"steps/{first}") + slash + rest if per_step else _key_of_value(name)
        key = key if key not in streams or key == INSTRUCTION else f"steps/{name}"
        streams[key] = Stream(own, Deferred(f"{__name__}:read_dataset", (file,), (dataset.name,)))
    return streams


def _first_step(dataset: Any) -> Array:
    """It is read only where its content says what it is."""
    may_be_files = dataset.dtype.kind in "OS" or (dataset.dtype == np.uint8 and dataset.ndim == 2)
    return dataset[:1] if may_be_files else np.zeros((0, *dataset.shape[1:]), dataset.dtype)


def _key_of_value(name: str) -> str:
    return INSTRUCTION if f"steps/{name}" == INSTRUCTION else f"episode_metadata/{name}"


def _plain(stored: Any) -> Array:
    """Image files may be rows of bytes, padded with zeros or each of its own length."""
    array = np.asarray(stored)
    first = array[0] if array.ndim and len(array) else None
    is_row = isinstance(first, np.ndarray) and (first.dtype, first.ndim) == (np.uint8, 1)
    if is_row and sniff(bytes(array[0][:32])) in ("jpeg", "png"):
        return np.array([row.tobytes().rstrip(b"\0") for row in array], object)
    return array.astype(object) if array.dtype.kind in "SU" else array


def _value(stored: Any) -> Any:
    return array.tolist() if (array := _plain(stored)).dtype == object else array


def read_dataset(files: Sequence[Blob], name: str) -> Any:
    with opened(files[0]) as root:
        return _value(root[name][()])


def read_attribute(files: Sequence[Blob], owner: str, name: str) -> Any:
    with opened(files[0]) as root:
        return _value(root[owner].attrs[name])

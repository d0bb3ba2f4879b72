"""The names of an object's keypoints, and which of them change places in a mirror."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tfrec_cli.core.errors import SampleError, TfrecError

MOST_POINTS = 1000
_FEWEST_OF_A_CONTOUR = 5  # fewer numbered points, as of a spine, are taken to lie in the middle
# `left_eye`, `LeftEye`, `top-left`, `L_ankle` and `LAnkle`, but not `bright` or `Leg`.
_SIDE = re.compile(
    r"(?<![A-Za-z])(?:left|right|LEFT|RIGHT)|Left|Right"
    r"|(?<![A-Za-z])(?:[lrLR](?![A-Za-z])|[lrLR](?=[A-Z][a-z]))"
)
_PAIRS = {"left": "right", "Left": "Right", "LEFT": "RIGHT", "l": "r", "L": "R"}
_OTHER_SIDE = _PAIRS | {right: left for left, right in _PAIRS.items()}


class Skeleton(NamedTuple):
    """The points that objects of one kind have."""

    names: tuple[str, ...]
    flip_idx: tuple[int, ...] | None = None  # the point that each becomes in a mirror

    @classmethod
    def of(cls, names: Iterable[object], flip_idx: Any = None) -> "Skeleton":
        """Without `flip_idx`, the names may say which points are left and right."""
        own, seen = [], Counter[str]()
        for name in map(str, names):
            seen[name] += 1
            own.append(f"{name} ({seen[name]})" if seen[name] > 1 else name)
        if not flip_idx:
            return cls(tuple(own), _flips_by_name(own))
        order = list(map(str, flip_idx)) if isinstance(flip_idx, list | tuple) else []
        if sorted(order) != sorted(map(str, range(len(own)))):
            cause = f"flip_idx must hold each number from 0 to {len(own) - 1} once"
            raise SampleError(cause, "bad-keypoints")
        return cls(tuple(own), tuple(map(int, order)))


def _flips_by_name(names: Sequence[str]) -> tuple[int, ...] | None:
    """None unless some names make pairs, and all others are surely in the middle."""
    places, partners = {name: place for place, name in enumerate(names)}, []
    for name in names:
        if (other := _SIDE.sub(lambda side: _OTHER_SIDE[side[0]], name)) == name:
            other, *more = [one for one in _with_side_swapped(name) if one in places] or [name]
            if more:
                return None
        partners.append(other)
    middle = [name for name, other in zip(names, partners, strict=True) if name == other]
    numbered = Counter(re.sub(r"\d+", "", name) for name in middle if re.search(r"\d", name))
    is_contour = "" in numbered or max(numbered.values(), default=0) >= _FEWEST_OF_A_CONTOUR
    if is_contour or len(middle) == len(names) or sorted(partners) != sorted(names):
        return None
    return tuple(places[name] for name in partners)


def _with_side_swapped(name: str) -> Iterator[str]:
    """`lsho`, `earL` and `wheel_FL` have a side only if the set has the other one too."""
    for word, other in _OTHER_SIDE.items():
        for found in re.finditer(word, name):
            yield name[: found.start()] + other + name[found.end() :]


def together(skeletons: Sequence[Skeleton]) -> Skeleton:
    """One skeleton with the points of all. It can be flipped if they all can, and agree."""
    names = list(dict.fromkeys(name for one in skeletons for name in one.names))
    if len(names) > MOST_POINTS:
        raise TfrecError(f"the objects have over {MOST_POINTS:,} keypoints with different names")
    pairs = {
        (name, one.names[other])
        for one in skeletons
        for name, other in zip(one.names, one.flip_idx or (), strict=False)
    }
    # Equal numbers do not make two points the same one.
    is_unnamed = any(not one.flip_idx and any(map(str.isdecimal, one.names)) for one in skeletons)
    if is_unnamed or len(pairs) != len(names) or len(partners := dict(pairs)) != len(names):
        return Skeleton(tuple(names))
    return Skeleton(tuple(names), tuple(names.index(partners[name]) for name in names))

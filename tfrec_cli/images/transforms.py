"""Reading `-t OP[=ARGS]` into steps, and running steps on a scene."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from random import Random
from typing import Any, NamedTuple

from tfrec_cli.core import values
from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.text import suggestion
from tfrec_cli.images import colour, geometry
from tfrec_cli.images.arrayfiles import read_mean
from tfrec_cli.images.pixels import as_array
from tfrec_cli.images.scene import Scene


class Step(NamedTuple):
    """One parsed transform."""

    name: str
    arguments: tuple[Any, ...]
    is_random: bool = False


def _number(text: str) -> float:
    numerator, slash, denominator = text.partition("/")
    number = float(numerator) / float(denominator) if slash else float(numerator)
    if not math.isfinite(number):
        raise ValueError
    return number


def _between(low: float, high: float, text: str) -> float:
    if not low <= (number := _number(text)) <= high:
        raise ValueError
    return number


def _size(text: str) -> tuple[Any, ...]:
    return (values.width_height("--transform", text),)


def _share(text: str) -> tuple[Any, ...]:
    return (_between(0, 1, text),)


def _probability(text: str) -> tuple[Any, ...]:
    return _share(text or "1")


def _nothing(text: str) -> tuple[Any, ...]:
    if text:
        raise ValueError
    return ()


def _range(low: float, high: float) -> Callable[[str], tuple[Any, ...]]:
    def read(text: str) -> tuple[Any, ...]:
        first, colon, last = text.partition(":")
        start = _between(low, high, first)
        return start, _between(start, high, last) if colon else start

    return read


def _scale_and_offset(text: str) -> tuple[Any, ...]:
    scale, offset = text.split(",")
    return _number(scale), _number(offset)


class _Operation(NamedTuple):
    kind: str  # "geometry", "colour" or "float"
    run: Callable[..., Any]
    read: Callable[[str], tuple[Any, ...]]
    form: str


_OPERATIONS = {
    "resize": _Operation("geometry", geometry.resize, _size, "=WxH"),
    "crop-or-pad": _Operation("geometry", geometry.crop_or_pad, _size, "=WxH"),
    "central-crop": _Operation(
        "geometry", geometry.central_crop, lambda t: (_between(1e-6, 1, t),), "=F, above 0, up to 1"
    ),
    "random-crop": _Operation("geometry", geometry.random_crop, _size, "=WxH"),
    "distorted-crop": _Operation("geometry", geometry.distorted_crop, _share, "=F, from 0 to 1"),
    "flip-left-right": _Operation("geometry", geometry.flip_left_right, _probability, "[=P]"),
    "flip-up-down": _Operation("geometry", geometry.flip_up_down, _probability, "[=P]"),
    "transpose": _Operation("geometry", geometry.transpose, _nothing, ""),
    "brightness": _Operation("colour", colour.brightness, _range(-1, 1), "=D or LO:HI, -1 to 1"),
    "contrast": _Operation("colour", colour.contrast, _range(0, math.inf), "=F or LO:HI, from 0"),
    "saturation": _Operation(
        "colour", colour.saturation, _range(0, math.inf), "=F or LO:HI, from 0"
    ),
    "hue": _Operation("colour", colour.hue, _range(-1, 1), "=D or LO:HI, -1 to 1"),
    "standardize": _Operation("float", colour.standardize, _nothing, ""),
    "normalize": _Operation("float", colour.normalize, _scale_and_offset, "=SCALE,OFFSET"),
    "subtract-mean": _Operation(
        "float", colour.subtract_mean, lambda t: (read_mean(t),), "=FILE[:VARIABLE] or =R,G,B"
    ),
}


def parse_steps(
    transforms: str | Iterable[str],
    resize: str | int | Sequence[int] | None,
    fit: str,
    interpolation: str,
) -> tuple[Step, ...]:
    """Read the transforms, and put `--resize` right after the last one that moves pixels."""
    texts = [transforms] if isinstance(transforms, str) else transforms
    steps = [_parse_step(text, interpolation) for text in texts]
    if resize is not None:
        moving = [i for i, step in enumerate(steps) if _OPERATIONS[step.name].kind == "geometry"]
        step = Step("resize", (values.width_height("--resize", resize), fit, interpolation))
        steps.insert(moving[-1] + 1 if moving else 0, step)
    return tuple(steps)


def _parse_step(text: str, interpolation: str) -> Step:
    name, _, argument = text.partition("=")
    name = name.strip().lower().replace("_", "-")
    if name not in _OPERATIONS:
        hint = suggestion(name, _OPERATIONS) or f"; there are {', '.join(_OPERATIONS)}"
        raise UsageError(f'--transform: there is no "{name}"{hint}')
    operation = _OPERATIONS[name]
    try:
        arguments = operation.read(argument.strip())
    except (ValueError, ZeroDivisionError) as error:
        raise UsageError(f'--transform: expected {name}{operation.form}, not "{text}"') from error
    if name == "resize":
        arguments += ("stretch", interpolation)
    is_random = (
        name in ("random-crop", "distorted-crop")
        or (name.startswith("flip") and 0 < arguments[0] < 1)
        or (operation.kind == "colour" and arguments[0] != arguments[1])
    )
    return Step(name, arguments, is_random)


def gives_floats(step: Step) -> bool:
    return _OPERATIONS[step.name].kind == "float"


_UNUSED_RNG = Random(0)


def run_steps(scene: Scene, steps: Sequence[Step], seed: str) -> Scene:
    is_random = any(step.is_random for step in steps)
    rng = Random(seed.encode(errors="surrogateescape")) if is_random else _UNUSED_RNG
    for name, arguments, _ in steps:
        kind, run, *_ = _OPERATIONS[name]
        if kind == "geometry":
            scene = run(scene, rng, *arguments)
        elif kind == "colour":
            amount = rng.uniform(*arguments)
            scene = replace(scene, pixels=colour.adjusted(as_array(scene.pixels), run, amount))
        else:
            scene = replace(scene, pixels=run(as_array(scene.pixels), *arguments))
    return scene

"""Reading `-t OP[=ARGS]` into steps, and running them on an image."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from random import Random
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from tfrec_cli.core import values
from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import as_bytes, suggestion
from tfrec_cli.images import colour, scene
from tfrec_cli.images.arrayfiles import read_mean
from tfrec_cli.images.decoders import decode_jpeg
from tfrec_cli.images.formats import ImageHeader
from tfrec_cli.images.geometry import turned_size
from tfrec_cli.images.scene import Partner, Scene, plan_fit


class Transform(NamedTuple):
    """One parsed transform."""

    name: str
    arguments: tuple[Any, ...]
    is_random: bool = False

    @property
    def is_geometric(self) -> bool:
        return _OPERATIONS[self.name].kind == "geometry"

    @property
    def invents_values(self) -> bool:
        """Whether it can give a pixel a value that the image did not have."""
        return not self.is_geometric or _starts_with_smooth_resize([self])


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


def _size_and_fit(text: str) -> tuple[Any, ...]:
    size, _, fit = text.partition(":")
    return *_size(size), values.choice("--fit", fit.strip() or "stretch")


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


def _means_and_deviations(text: str) -> tuple[Any, ...]:
    if text.lower() in ("", "imagenet"):
        return (colour.IMAGENET,) if text else ()
    means, deviations = (list(map(_number, half.split(","))) for half in text.split(":"))
    if min(deviations) <= 0:
        raise ValueError
    return (np.array(np.broadcast_arrays(means, deviations)),)


class _Operation(NamedTuple):
    kind: str  # "geometry", "colour" or "float"
    run: Callable[..., Any]
    read: Callable[[str], tuple[Any, ...]]
    form: str


_OPERATIONS = {
    "resize": _Operation("geometry", scene.resize, _size_and_fit, "=WxH[:FIT]"),
    "crop-or-pad": _Operation("geometry", scene.crop_or_pad, _size, "=WxH"),
    "central-crop": _Operation(
        "geometry", scene.central_crop, lambda t: (_between(1e-6, 1, t),), "=F, above 0, up to 1"
    ),
    "random-crop": _Operation("geometry", scene.random_crop, _size, "=WxH"),
    "distorted-crop": _Operation("geometry", scene.distorted_crop, _share, "=F, from 0 to 1"),
    "flip-left-right": _Operation("geometry", scene.flip_left_right, _probability, "[=P]"),
    "flip-up-down": _Operation("geometry", scene.flip_up_down, _probability, "[=P]"),
    "transpose": _Operation("geometry", scene.transpose, _nothing, ""),
    "brightness": _Operation("colour", colour.brightness, _range(-1, 1), "=D or LO:HI, -1 to 1"),
    "contrast": _Operation("colour", colour.contrast, _range(0, math.inf), "=F or LO:HI, from 0"),
    "saturation": _Operation(
        "colour", colour.saturation, _range(0, math.inf), "=F or LO:HI, from 0"
    ),
    "hue": _Operation("colour", colour.hue, _range(-1, 1), "=D or LO:HI, -1 to 1"),
    "standardize": _Operation(
        "float", colour.standardize, _means_and_deviations, "[=imagenet or =MEANS:DEVIATIONS]"
    ),
    "normalize": _Operation("float", colour.normalize, _scale_and_offset, "=SCALE,OFFSET"),
    "subtract-mean": _Operation(
        "float", colour.subtract_mean, lambda t: (read_mean(t),), "=FILE[:VARIABLE] or =R,G,B"
    ),
}
_NAMES = tuple(_OPERATIONS)  # those that --transform takes
_OPERATIONS["tile"] = _Operation("geometry", scene.tile, _nothing, "")  # from --tile


def parse_steps(
    transforms: str | Iterable[str],
    resize: str | int | Sequence[int] | None,
    fit: str,
    interpolation: str,
) -> tuple[Transform, ...]:
    return tuple(_parse_step(text, interpolation) for text in in_order(transforms, resize, fit))


def in_order(
    transforms: str | Iterable[str], resize: str | int | Sequence[int] | None, fit: str
) -> list[str]:
    """The transforms, with `--resize` right after the last one that moves pixels."""
    texts = [transforms] if isinstance(transforms, str) else list(transforms)
    if resize is not None:
        kinds = [_OPERATIONS[_name_of(text)].kind for text in texts]
        place = max((n for n, kind in enumerate(kinds, 1) if kind == "geometry"), default=0)
        texts.insert(place, values.resize_step(resize, fit))
    return texts


def _name_of(text: str) -> str:
    name = text.partition("=")[0].strip().lower().replace("_", "-")
    if name not in _NAMES:
        hint = suggestion(name, _NAMES) or f"; there are {', '.join(_NAMES)}"
        raise UsageError(f'--transform: there is no "{name}"{hint}')
    return name


def _parse_step(text: str, interpolation: str) -> Transform:
    name, argument = _name_of(text), text.partition("=")[2]
    operation = _OPERATIONS[name]
    try:
        arguments = operation.read(argument.strip())
    except (ValueError, ZeroDivisionError) as error:
        raise UsageError(f'--transform: expected {name}{operation.form}, not "{text}"') from error
    if name == "resize":
        arguments += (interpolation,)
    is_random = (
        name in ("random-crop", "distorted-crop")
        or (name.startswith("flip") and 0 < arguments[0] < 1)
        or (operation.kind == "colour" and arguments[0] != arguments[1])
    )
    return Transform(name, arguments, is_random)


def gives_floats(step: Transform) -> bool:
    return _OPERATIONS[step.name].kind == "float"


def is_pointwise(step: Transform) -> bool:
    """Whether it changes each pixel on its own, so that many images can be taken for one."""
    if step.name == "standardize":
        return bool(step.arguments)
    return step.name == "normalize" or (step.name == "subtract-mean" and step.arguments[0].ndim < 2)


_UNUSED_RNG = Random(0)


def run_steps(image: Scene, steps: Sequence[Transform], seed: str) -> Scene:
    is_random = any(step.is_random for step in steps)
    rng = Random(as_bytes(seed)) if is_random else _UNUSED_RNG
    for name, arguments, _ in steps:
        kind, run, *_ = _OPERATIONS[name]
        if kind == "geometry":
            image = run(image, rng, *arguments)
        elif kind == "colour":
            amount = rng.uniform(*arguments)
            image = image.recoloured(partial(colour.adjusted, adjust=run, amount=amount))
        else:
            image = image.recoloured(partial(_applied, run, arguments))
    if not image.partners:
        return image
    alone = (p if p.follows else _run_alone(p, steps, seed) for p in image.partners)
    return image._replace(partners=tuple(alone))


def _applied(run: Callable[..., Array], arguments: tuple[Any, ...], pixels: Array) -> Array:
    return run(pixels, *arguments)


def _run_alone(partner: Partner, steps: Sequence[Transform], seed: str) -> Partner:
    if partner.is_map:
        steps = [
            step._replace(arguments=(*step.arguments[:2], "nearest"))
            if step.name == "resize"
            else step
            for step in steps
            if step.is_geometric
        ]
    return partner._replace(scene=run_steps(partner.scene, steps, seed))


def _starts_with_smooth_resize(steps: Sequence[Transform]) -> bool:
    return bool(steps) and steps[0].name == "resize" and steps[0].arguments[2] != "nearest"


def open_jpeg(
    data: bytes,
    header: ImageHeader,
    steps: Sequence[Transform],
    color: str,
    decode: Callable[[bytes, ImageHeader, str, int], Image.Image] = decode_jpeg,
) -> Scene:
    """Decode at the smallest scale that still holds every pixel that a first resize needs."""
    size, reduction = (header.width, header.height), 1
    if _starts_with_smooth_resize(steps):
        (width, height), (left, top, right, bottom) = plan_fit(size, *steps[0].arguments[:2])
        room = min(size[0] * (right - left) / width, size[1] * (bottom - top) / height)
        reduction = next(factor for factor in (8, 4, 2, 1) if factor <= max(room, 1))
    mode = "L" if header.channels == 1 or color == "gray" else "RGB"
    image = decode(data, header, mode, reduction)
    extent = size[0] / reduction / image.width, size[1] / reduction / image.height
    return Scene(image, size, extent=extent)


def resize_before_turning(steps: tuple[Transform, ...], orientation: int) -> tuple[Transform, ...]:
    """A first resize, restated for the unturned photo so that only its small result is turned."""
    if not _starts_with_smooth_resize(steps):
        return ()
    size, *fit_and_interpolation = steps[0].arguments
    return (Transform("resize", (turned_size(size, orientation), *fit_and_interpolation)),)

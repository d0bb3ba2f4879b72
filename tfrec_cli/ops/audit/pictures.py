"""What can be wrong with one record's pictures, masks and boxes."""

from collections.abc import Iterator
from typing import Any

from tfrec_cli.errors import SampleError
from tfrec_cli.images import jpeg, probe
from tfrec_cli.images.formats import Header, describe_impostor, sniff
from tfrec_cli.images.opening import open_image
from tfrec_cli.records.example import Example
from tfrec_cli.schemas.fields import ImageField, unwrap, wrapping_of
from tfrec_cli.schemas.view import CORNERS, View

Fault = tuple[str, str]
Size = tuple[int, int]  # height and width

_BOX_SLACK = 1e-4  # float32 rounding
_PER_OBJECT = tuple(
    f"object_{r}"
    for r in ("label", "name", "crowd", "area", "difficult", "truncated", "view", "mask")
)


def check_pictures(example: Example, view: View, max_pixels: int, faults: list[Fault]) -> None:
    size = None
    for field in view.images:
        for item in field.items(example):
            found = _measure(example, field, item, max_pixels, faults, is_mask=False)
            size = size or found
            stated = field.stated_size(example) if field is view.images[0] else None
            if found and stated not in (None, found) and field.storage == "encoded":
                message = (
                    f'"{field.key}" is {_sides(found)}, '
                    f"but its record says {_sides(stated or found)}"
                )
                faults.append(("size-mismatch", message))
    instances = ImageField(view.roles.get("object_mask", ""), "encoded")
    for field in filter(None, (view.mask, instances)):
        for item in field.items(example):
            found = _measure(example, field, item, max_pixels, faults, is_mask=True)
            if size and found not in (None, size):
                faults.append(
                    (
                        "mask-size",
                        f'"{field.key}" is {_sides(found or size)}, '
                        f"but the image is {_sides(size)}",
                    )
                )


def _sides(size: Size) -> str:
    return f"{size[1]}x{size[0]}"


def _measure(
    example: Example,
    field: ImageField,
    item: Any,
    max_pixels: int,
    faults: list[Fault],
    *,
    is_mask: bool,
) -> Size | None:
    try:
        if field.storage != "encoded":
            if field.wrapping:
                faults.append(
                    ("raw-as-text", f'"{field.key}" is {field.wrapping} text of raw pixels')
                )
            return field.raw_shape(example, field.flat(item))[:2]
        if not sniff(item) and (wrapping := wrapping_of(item)):
            spelling = "base64" if wrapping == "base64" else "Python's b'...'"
            faults.append(
                (
                    "image-as-text",
                    f'"{field.key}" is {spelling} text, which TensorFlow cannot decode; '
                    "store the bytes",
                )
            )
            item = unwrap(item, wrapping)
        header = _check_encoded(item, max_pixels)
    except SampleError as error:
        code = (
            "bad-image"
            if field.storage == "encoded"
            else "mask-size"
            if is_mask
            else "size-mismatch"
        )
        faults.append((code, f'"{field.key}": {error}'))
        return None
    if header.unfit:
        faults.append(("risky-image", f'"{field.key}" is {header.unfit}'))
    elif header.orientation != 1:
        faults.append(
            (
                "risky-image",
                f'"{field.key}" has EXIF orientation {header.orientation}, '
                "which TensorFlow ignores",
            )
        )
    if is_mask and header.palette:
        faults.append(
            (
                "mask-palette",
                f'"{field.key}" has a palette, so TensorFlow gives its colours and not its classes',
            )
        )
    return header.height, header.width


def _check_encoded(data: bytes, max_pixels: int) -> Header:
    """Raise for what TensorFlow refuses or misreads. `unfit` says what only needs care."""
    header = probe.read_header(data, max_pixels)
    if header:
        if header.unfit == jpeg.CMYK and b"Adobe" not in data:
            raise SampleError(
                "a CMYK JPEG without Adobe's marker, whose colours TensorFlow misreads"
            )
        if header.unfit not in (None, jpeg.CMYK):
            raise SampleError(str(header.unfit))
        if probe.too_large_for_tensorflow(*header[:4]):
            raise SampleError(f"{header.width}x{header.height} is more than TensorFlow decodes")
        open_image(data, max_pixels) if header.unfit else probe.check_pixels(data, header)
        return header
    if not (name := sniff(data)):
        raise SampleError(describe_impostor(data))
    image = open_image(data, max_pixels)
    if name == "bmp":
        offset, depth, method = (
            int.from_bytes(data[a:b], "little") for a, b in ((10, 14), (28, 30), (30, 34))
        )
        exact = len(data) == offset + (image.width * depth + 31) // 32 * 4 * image.height
        readable = (
            data[14] >= 40
            and exact
            and (depth, image.mode) in ((8, "L"), (24, "RGB"), (32, "RGB"), (32, "RGBA"))
            and method in (0, 3)
        )
    else:
        readable = name == "gif" or (
            name == "webp" and image.mode == "RGB" and not getattr(image, "is_animated", 0)
        )
    if not readable:
        raise SampleError(f"a {name.upper()} image of a kind that TensorFlow refuses or misreads")
    return Header(
        name,
        *image.size,
        3,
        unfit=f"a {name.upper()} image, which not all of TensorFlow's decoders take",
    )


def check_boxes(example: Example, view: View) -> Iterator[Fault]:
    corners = view.corner_lists(example)
    lengths = dict(zip(CORNERS, map(len, corners), strict=True))
    lengths |= {
        view.roles[role]: n
        for role in _PER_OBJECT
        if (n := len(example.values(view.roles.get(role))))
    }
    classes = [view.roles[role] for role in ("object_label", "object_name") if role in view.roles]
    if (
        classes
        and not lengths.keys() & classes
        and any(key.startswith("image/object/class") for key in classes)
    ):
        lengths[classes[0]] = 0
    if len(set(lengths.values())) > 1:
        yield (
            "box-lists",
            "the lists of its objects differ in length: "
            + ", ".join(f"{k} {n}" for k, n in lengths.items()),
        )
        return
    for number, box in enumerate(zip(*corners, strict=True)):
        name = f"box {number} ({', '.join(f'{corner:.4g}' for corner in box)})"
        is_relative = isinstance(box[0], float)
        if is_relative and not all(-_BOX_SLACK <= corner <= 1 + _BOX_SLACK for corner in box):
            yield (
                "box-range",
                f"{name} is outside 0 to 1" + ("; is it in pixels?" if max(box) > 2 else ""),
            )
        elif box[0] > box[2] or box[1] > box[3]:
            yield "box-reversed", f"{name} has its corners reversed"
        elif box[0] == box[2] or box[1] == box[3]:
            yield "box-empty", f"{name} has no area"

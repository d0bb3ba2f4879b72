"""`inspect --html`: one page that needs no other file and runs no script."""

import base64
from collections import Counter
from importlib import resources
from typing import Any

import jinja2

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.text import human_size, plural, printable
from tfrec_cli.features import kinds_in
from tfrec_cli.features.boxes import corners_of, has_boxes
from tfrec_cli.features.label import label_name_of
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.images.draw import Canvas
from tfrec_cli.images.pixels import encode, shape_of
from tfrec_cli.ops.inspect.stats import DatasetStats, KeptRecord

_THUMBNAIL_SIDE = 320
_MOST_CLASSES, _MOST_DOTS = 30, 400


def render_page(summary: Any, collected: DatasetStats) -> bytes:
    def as_text(value: object) -> object:
        return printable(value) if type(value) is str else value

    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "size": human_size,
        "plural": plural,
        "commas": "{:,}".format,
        "basename": storage.name_of,
    }
    template = environment.from_string(
        (resources.files(__package__) / "page.html.jinja").read_text("utf-8")
    )
    spec, classes = collected.spec, collected.classes
    splits = list(summary.splits)
    kept = sorted(collected.kept, key=lambda one: splits.index(one.shard.split))
    features = summary.features | summary.feature_lists
    page = template.render(
        summary=summary,
        findings=list(collected.findings.listed()),
        thumbnails=[_thumbnail(one, spec) for one in kept] if spec.images else [],
        features=sorted(features.items(), key=lambda item: -item[1]["share"]),
        classes=list(summary.classes)[:_MOST_CLASSES],
        by_split={split: counts for split in summary.splits if (counts := classes.get(split))},
        counts_objects=not spec.key("label") and has_boxes(spec),
        dots=_dots(collected.sizes),
    )
    return page.encode()


def _thumbnail(kept: KeptRecord, spec: RecordSpec) -> dict[str, Any]:
    example, image = kept.example, spec.images[0]
    card: dict[str, Any] = {
        "label": label_name_of(example, spec),
        "name": spec.filename(example),
        "place": f"{storage.name_of(kept.shard.name)}, record {kept.position.record}",
        "split": kept.shard.split,
        "source": None,
        "fault": "no picture",
    }
    try:
        for item in image.items(example)[:1]:
            pixels = image.viewable(image.pixels(example, item))
            height, width, _ = shape_of(pixels)
            is_tiny = max(height, width) < _THUMBNAIL_SIDE // 3
            image_format = "png" if is_tiny else "jpeg"
            canvas = Canvas(pixels, _THUMBNAIL_SIDE)
            for kind in reversed(kinds_in(spec)):
                kind.draw(example, spec, canvas)
            data, _ = encode(canvas.finish(), image_format, 82)
            source = f"data:image/{image_format};base64,{base64.b64encode(data).decode()}"
            card |= {
                "source": source,
                "tiny": is_tiny,
                "size": f"{width}\u00d7{height}",
                "boxes": len(corners_of(example, spec)),
            }
    except SampleError as error:
        card["fault"] = str(error)
    return card


def _dots(sizes: Counter[tuple[int, int, int]]) -> dict[str, Any]:
    """Image sizes as a scatter plot, in hundredths of the longest side."""
    flat: Counter[tuple[int, int]] = Counter()
    for (width, height, _), count in sizes.items():
        flat[width, height] += count
    longest = max((max(size) for size in flat), default=1)
    most = max(flat.values(), default=1)
    points = [
        {
            "x": 100 * w / longest,
            "y": 100 - 100 * h / longest,
            "radius": 1 + 2 * (n / most) ** 0.5,
            "title": f"{w}\u00d7{h}: {n:,}",
        }
        for (w, h), n in flat.most_common(_MOST_DOTS)
    ]
    return {"longest": longest, "points": points}

"""From an image file's bytes to what is stored: a copy where that is right, else a rendering."""

from collections import Counter
from dataclasses import dataclass, field

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Sample
from tfrec_cli.images import probe
from tfrec_cli.images.formats import ImageHeader
from tfrec_cli.images.recipe import Recipe, Stored


@dataclass
class Remarks:
    """What preparing one picture has to say."""

    changes: list[tuple[str, str, str]] = field(default_factory=list)  # action, code, message
    tally: Counter[str] = field(default_factory=Counter)

    def tell(self, action: str, code: str, message: str) -> None:
        self.changes.append((action, code, message))


def prepare(
    sample: Sample, data: bytes, mask: bytes | None, recipe: Recipe, seed: str, remarks: Remarks
) -> Stored:
    header = probe.read_header(data, recipe.max_pixels)
    if header and _can_copy(header, recipe):
        if recipe.check_pixels:
            probe.check_pixels(data, header)
        stored = Stored(data, header.format, header.height, header.width, header.channels)
        if sample.boxes or mask is not None:
            from tfrec_cli.images.render import with_marks  # plain copies start without NumPy

            stored = with_marks(stored, header, sample, mask, recipe, remarks)
    else:
        from tfrec_cli.images.render import render_file

        stored = render_file(data, header, sample, mask, recipe, seed, remarks)
    if stored.format != "raw" and probe.too_large_for_tensorflow(
        stored.format, stored.width, stored.height, stored.channels
    ):
        message = f"{stored.width}x{stored.height} is more than TensorFlow decodes; use --resize"
        raise SampleError(message, "image-too-large")
    return stored


def _can_copy(header: ImageHeader, recipe: Recipe) -> bool:
    wanted_channels = {"rgb": 3, "gray": 1}.get(recipe.color, header.channels)
    return (
        recipe.encoding == "keep"
        and not recipe.steps
        and not header.unfit
        and header.format in recipe.formats
        and header.channels == wanted_channels
        and (header.orientation == 1 or not recipe.apply_exif)
    )

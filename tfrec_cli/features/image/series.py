"""The frames of a clip or of an episode's camera. Only one at a time is decoded."""

from collections.abc import Iterable
from dataclasses import replace

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import human_size, size_text
from tfrec_cli.features.image.first import open_frame, stored_image
from tfrec_cli.features.kind import Conversion
from tfrec_cli.images.formats import StoredImage


def stored_frames(
    frames: Iterable[bytes | Array],
    conversion: Conversion,
    name: str = "",
    most_bytes: int | None = None,
) -> list[StoredImage]:
    """Each is a file, or height x width x channels. All get the same random crop and flip."""
    steps, stored, own = conversion.settings.recipe.steps, [], replace(conversion, changes=[])
    first_size, total = None, 0
    for number, value in enumerate(frames):
        try:
            frame = open_frame(value, own)
            if frame.size != (first_size := first_size or frame.size):
                sizes = f"{size_text(frame.size)}, and the first is {size_text(first_size)}"
                raise SampleError(f"it is {sizes}", "size-mismatch")
            if frame.scene and steps:
                from tfrec_cli.images.transforms import run_steps

                scene = run_steps(frame.scene, steps[frame.steps_done :], conversion.seed)
                frame = frame._replace(scene=scene)
            stored.append(stored_image(frame, own, name))
        except SampleError as error:
            place = f'frame {number} of "{name}"' if name else f"frame {number}"
            raise SampleError(f"{place}: {error}", error.code) from error
        total += len(stored[-1].data)
        if most_bytes and total > most_bytes:  # the rest of a film would fill the memory
            raise SampleError(
                f"its first {len(stored):,} frames are over the limit of {human_size(most_bytes)}; "
                "take fewer with --fps or --frames, use --resize, or raise --max-record-size",
                "record-too-large",
            )
    conversion.changes += dict.fromkeys(own.changes)
    if name and own.shape:
        conversion.other_shapes[name] = own.shape
    elif own.shape:
        conversion.shape = own.shape
    return stored

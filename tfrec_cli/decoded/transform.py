"""Running the transforms on a decoded record. Only pictures that change need NumPy."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import Field
from tfrec_cli.decoded.model import Decoded, Part
from tfrec_cli.images.frames import Frame, Picture
from tfrec_cli.images.geometry import Geometry, Remnant, Size, show_different_parts

if TYPE_CHECKING:
    from tfrec_cli.images.transforms import Transform

Narrowing = Callable[[Geometry, Size], Geometry]  # given the new size, it may drop more objects


def transform(
    decoded: Decoded, steps: "Sequence[Transform]", seed: str, narrow: Narrowing | None = None
) -> Decoded:
    """All pictures get the same steps with the same random values, and the rest follows."""
    geometry, lead = decoded.geometry, decoded.lead
    if lead and lead.scene:  # opening it may have turned it
        geometry = geometry.followed_by(lead.scene.geometry.steps)
    if lead and steps:
        pictures, geometry = _with_steps(decoded.pictures, lead, geometry, steps, seed)
        decoded = decoded._replace(pictures=pictures)
    if not (geometry.steps or geometry.objects):
        return decoded
    geometry = _with_remnants(decoded, geometry)
    if narrow and geometry.objects:
        geometry = narrow(geometry, decoded.change.size)
    return follow(decoded, geometry)


def follow(decoded: Decoded, geometry: Geometry) -> Decoded:
    """Move all but the pictures, and drop the rows of the objects that are gone."""
    objects = {}
    for field, (kind, cells) in decoded.objects.items():
        numbered = list(enumerate(cells))
        if cells and geometry.objects:
            if len(cells) != len(geometry.objects):
                cause = f"it has {len(geometry.objects)} boxes and {len(cells)} {field.name}"
                raise SampleError(
                    f"the lists of its objects differ in length: {cause}", "box-lists"
                )
            numbered = geometry.kept(numbered)
        objects[field] = Part(kind, [kind.move(one, geometry.of_object(n)) for n, one in numbered])
    values = {f: Part(kind, kind.move(v, geometry)) for f, (kind, v) in decoded.values.items()}
    steps = [
        follow(one, _with_remnants(one, one.geometry.followed_by(geometry.steps)))
        for one in decoded.steps
    ]
    return Decoded(decoded.pictures, geometry, objects, values, steps)


def _with_remnants(decoded: Decoded, geometry: Geometry) -> Geometry:
    """An object is gone once any kind finds nothing left of it."""
    if not geometry.crops:
        return geometry
    near, found = Geometry(decoded.extents()).followed_by(geometry.steps), dict[int, Remnant]()
    for kind, cells in decoded.objects.values():
        for n, cell in near.kept(list(enumerate(cells))) if len(cells) == len(near.objects) else ():
            if (n not in found or found[n].corners) and (own := kind.remnant(cell, geometry)):
                found[n] = own
    return geometry.with_remnants(found)


def _with_steps(
    pictures: Mapping[Field, Picture],
    lead: Frame,
    geometry: Geometry,
    steps: "Sequence[Transform]",
    seed: str,
) -> tuple[dict[Field, Picture], Geometry]:
    """Pairs, maps and frames of the lead's size go through the steps beside it. Others go alone."""
    from tfrec_cli.images.scene import Partner
    from tfrec_cli.images.transforms import run_steps

    partners, alone = {}, {}
    for field, picture in pictures.items():
        for number, frame in enumerate(picture.frames):
            if not frame.scene or frame is lead:
                continue
            if picture.is_pair or picture.is_map or frame.size == lead.size:
                partners[field, number] = Partner(frame.scene, picture.is_map)
            else:  # distorted-crop looks at the boxes, so it needs them too
                scene = run_steps(frame.scene._replace(geometry=geometry), steps, seed)
                alone[field, number] = frame.size, scene
    first, scenes, strays = next(iter(pictures)), {}, set[Field]()
    if lead.scene:
        scene = lead.scene._replace(geometry=geometry).with_partners(partners.values())
        scenes[first, 0] = scene = run_steps(scene, steps[lead.steps_done :], seed)
        geometry = scene.geometry
        for place, partner in zip(partners, scene.partners, strict=True):
            scenes[place] = partner.scene
            strays.update(() if partner.follows else place[:1])
    for (field, number), (size, scene) in alone.items():
        scenes[field, number] = scene
        if show_different_parts((lead.size, geometry), (size, scene.geometry)):
            raise TfrecError(
                f'"{field.name}" and "{first.name}" are of two scales, and would show '
                "different parts of the scene; resize them before they are cropped or padded"
            )
    moved = {}
    for field, picture in pictures.items():
        if field in strays and not picture.is_pair:
            raise SampleError(f'"{field.name}" is not the size of its image', "mask-size")
        numbered = enumerate(picture.frames)
        frames = [one._replace(scene=scenes.get((field, n), one.scene)) for n, one in numbered]
        moved[field] = picture._replace(frames=frames, follows=field not in strays)
    return moved, geometry

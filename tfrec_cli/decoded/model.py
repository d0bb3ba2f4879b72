"""A decoded record: its pictures, a table of its objects, and whatever else moves with them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tfrec_cli.core.sample import Field
from tfrec_cli.features.kind import Change, FeatureKind
from tfrec_cli.images.frames import Frame, Picture
from tfrec_cli.images.geometry import Geometry, Window, window_around


class Part(NamedTuple):
    """A value, and the kind that knows how to move it."""

    kind: FeatureKind
    value: Any


class Decoded(NamedTuple):
    """A sample or a record. The other pictures and all places follow its first picture."""

    pictures: Mapping[Field, Picture] = {}
    geometry: Geometry = Geometry()  # where each object is, and what has been done to the image
    objects: Mapping[Field, Part] = {}  # the table's columns: each has a cell for each object
    values: Mapping[Field, Part] = {}
    steps: "Sequence[Decoded]" = ()  # the time axis: the objects and values of each frame

    @classmethod
    def of(cls, parts: Mapping[Field, Part], geometry: Geometry) -> "Decoded":
        pictures, objects, values = {}, {}, {}
        for field, part in parts.items():
            if isinstance(part.value, Picture):
                pictures[field] = part.value
            elif part.kind.per_object:
                objects[field] = part
            else:
                values[field] = part
        return cls(pictures, geometry, objects, values)

    @property
    def lead(self) -> Frame | None:
        """The first frame of the first picture."""
        for picture in self.pictures.values():
            return picture.frames[0]
        return None

    def extents(self) -> Sequence[Window | None]:
        """Around each object that is left: its box, and what of its shape lies beyond that."""
        found = list(self.geometry.objects)
        left = {number: box for number, box in enumerate(found) if box}  # few, in a tile
        for kind, cells in self.objects.values():
            own = kind.extents([cells[n] for n in left]) if len(cells) == len(found) else ()
            for number, extent in zip(left, own, strict=False):
                if extent:
                    found[number] = left[number] = window_around(left[number], extent)
        return found

    @property
    def change(self) -> Change:
        lead = self.lead or Frame((0, 0, 0), None)
        return Change(lead.size, lead.new_size, self.geometry)

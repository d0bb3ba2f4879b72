"""Further images of a sample, such as the large one of a super-resolution pair.

Each is cropped, resized and flipped with the first image, at its own scale.
"""

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

from tfrec_cli.core.diagnostics import Report
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.values import ValueType
from tfrec_cli.features.image import ImageKind, encoded_image
from tfrec_cli.features.kind import Conversion, ConvertSettings, Encoded
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.images.recipe import Recipe

# Images under such names hold ids or distances, which are neither blended nor recoloured.
MAP_KEY = re.compile(
    r"mask|seg|label|annot|trimap|truth|instance|panoptic|semantic|depth|disparity|(^|[/_])gt"
    r"|(^|[/_])(cls|class(es)?|ids?)$",
    re.IGNORECASE,
)
_DESCRIBED = ("format", "dtype", "height", "width", "channels")


class _Loaded(NamedTuple):
    image: Any
    own: Conversion
    place: int | None  # among the partners of the first image, if that is transformed


class PairedImageKind(ImageKind):
    """A sample's value is as for `ImageKind`."""

    roles: ClassVar[Mapping[str, ValueType]] = {
        role: ImageKind.roles[role] for role in ("image", *_DESCRIBED)
    }

    def describe(self, settings: ConvertSettings, *, optional: bool) -> dict[str, FeatureSpec]:
        specs = {
            role: FeatureSpec(role, value_type, role, optional=optional, image=self.name)
            for role, value_type in self.roles.items()
            if role != "dtype" or settings.recipe.encoding == "raw"
        }
        encoding = "raw" if "dtype" in specs else None
        return specs | {"image": replace(specs["image"], encoding=encoding)}

    def load(self, value: bytes | Array, conversion: Conversion) -> _Loaded:
        recipe = conversion.settings.recipe
        with self._named():
            is_map = bool(MAP_KEY.search(self.name)) and _has_one_channel(value, recipe)
            settings = conversion.settings._replace(recipe=_own_recipe(recipe, is_map=is_map))
            own = replace(conversion, settings=settings, partners=[], changes=[])
            if not recipe.steps:
                return _Loaded(super().load(value, own), own, None)
            image = self.decoded(value, own)
        conversion.partners.append(image.as_partner(own, is_map=is_map))
        return _Loaded(image, own, len(conversion.partners) - 1)

    def encode(self, value: _Loaded, conversion: Conversion) -> Encoded:
        image, own, place = value
        if place is not None and not conversion.partners[place].follows:
            message = f'its "{self.name}" has other proportions, and is transformed on its own'
            conversion.tell("assumed", "pair-shape", message)
        with self._named():
            image = image if place is None else image.stored(conversion.partners[place].scene, own)
            encoded = encoded_image(image, own, self.name)
        for change in own.changes:
            conversion.tell(change.action, change.code, f'its "{self.name}": {change.message}')
        assert own.shape
        conversion.other_shapes[self.name] = own.shape
        return encoded

    @contextlib.contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except SampleError as error:
            raise SampleError(f'its "{self.name}": {error}', error.code) from error

    def complete(self, spec: FeatureSpec, report: Report, settings: ConvertSettings) -> FeatureSpec:
        return self.completed(spec, report, self.name)

    def is_in(self, spec: RecordSpec) -> bool:
        return False  # `ImageKind` checks all images


def holds_maps(spec: FeatureSpec) -> bool:
    """Whether a further image in existing records holds ids or distances."""
    return bool(MAP_KEY.search(spec.key) and spec.shape and spec.shape[-1] == 1)


def _own_recipe(recipe: Recipe, *, is_map: bool) -> Recipe:
    """It is opened whole, and no schema's reader limits its format."""
    recipe = recipe._replace(
        steps=(), formats=Recipe._field_defaults["formats"], is_moved=bool(recipe.steps)
    )
    if not is_map:
        return recipe
    encoding = "png" if recipe.encoding == "jpeg" else recipe.encoding
    return recipe._replace(color="keep", encoding=encoding, dtype=None)


def _has_one_channel(value: bytes | Array, recipe: Recipe) -> bool:
    """`gt` and `label` also name the colour target of a restoration."""
    from tfrec_cli.images import probe

    if not isinstance(value, bytes):
        return bool(value.shape[2] == 1)
    if header := probe.read_header(value, recipe.max_pixels, whole=False):
        return header.format == "png" and (header.channels == 1 or header.palette)
    return True

"""Further images of a sample, such as the large one of a super-resolution pair.

Each is cropped, resized and flipped with the first image, at its own scale.
"""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import ClassVar

from tfrec_cli.core.diagnostics import Report
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.values import ValueType
from tfrec_cli.features.image.first import (
    ImageKind,
    completed_image,
    open_frame,
    roles_of,
    stored_image,
)
from tfrec_cli.features.kind import Conversion, ConvertSettings, Encoded
from tfrec_cli.features.spec import MAPS, PAIR_ROLES, FeatureSpec, RecordSpec, UnknownKind
from tfrec_cli.images.formats import StoredImage
from tfrec_cli.images.frames import Frame, Picture
from tfrec_cli.images.recipe import Recipe


class PairedImageKind(ImageKind):
    """A sample's value is as for `ImageKind`."""

    roles: ClassVar[Mapping[str, ValueType]] = {
        role: ImageKind.roles[role] for role in ("image", *PAIR_ROLES)
    }

    def describe(self, settings: ConvertSettings, *, optional: bool) -> dict[str, FeatureSpec]:
        specs = {
            role: FeatureSpec(role, value_type, role, optional=optional, image=self.name)
            for role, value_type in self.roles.items()
            if role != "dtype" or settings.recipe.encoding == "raw"
        }
        encoding = "raw" if "dtype" in specs else None
        return specs | {"image": replace(specs["image"], encoding=encoding)}

    def load(self, value: bytes | Array, conversion: Conversion) -> Picture:
        spec = conversion.spec_of(self.name)
        if spec.doubt and conversion.settings.recipe.invents_values:
            raise UnknownKind.of(spec)
        with self._own(conversion) as own:
            return Picture([open_frame(value, own)], is_map=spec.kind in MAPS, is_pair=True)

    def encode(self, value: Picture, conversion: Conversion) -> Encoded:
        return self.described(value, self.stored(value.frames[0], conversion), conversion)

    def described(self, picture: Picture, image: StoredImage, conversion: Conversion) -> Encoded:
        if not picture.follows:
            message = f'its "{self.name}" has other proportions, and is transformed on its own'
            conversion.tell("assumed", "pair-shape", message)
        return roles_of(image)

    def stored(self, frame: Frame, conversion: Conversion) -> StoredImage:
        with self._own(conversion) as own:
            image = stored_image(frame, own, self.name)
        assert own.shape
        conversion.other_shapes[self.name] = own.shape
        return image

    @contextlib.contextmanager
    def _own(self, conversion: Conversion) -> Iterator[Conversion]:
        """A conversion of this image alone, whose messages get its name."""
        is_map = conversion.spec_of(self.name).kind in MAPS
        recipe = _own_recipe(conversion.settings.recipe, is_map=is_map)
        own = replace(conversion, settings=conversion.settings._replace(recipe=recipe), changes=[])
        try:
            yield own
        except SampleError as error:
            raise SampleError(f'its "{self.name}": {error}', error.code) from error
        for change in own.changes:
            conversion.tell(change.action, change.code, f'its "{self.name}": {change.message}')

    def complete(self, spec: FeatureSpec, report: Report, settings: ConvertSettings) -> FeatureSpec:
        return completed_image(spec, report, self.name)

    def is_in(self, spec: RecordSpec) -> bool:
        return False  # `ImageKind` checks all images


def _own_recipe(recipe: Recipe, *, is_map: bool) -> Recipe:
    """It is opened whole, and no schema's reader limits its format."""
    recipe = recipe._replace(
        steps=(), formats=Recipe._field_defaults["formats"], is_moved=bool(recipe.steps)
    )
    if not is_map:
        return recipe
    encoding = "png" if recipe.encoding == "jpeg" else recipe.encoding
    return recipe._replace(color="keep", encoding=encoding, dtype=None, is_map=True)

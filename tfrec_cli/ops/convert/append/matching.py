"""Whether a reader of the dataset's records would read the new ones too."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.text import size_text, some_of
from tfrec_cli.dataset.manifest import Manifest
from tfrec_cli.dataset.names import Place
from tfrec_cli.dataset.recipe import SIZE
from tfrec_cli.editing.classcensus import Census
from tfrec_cli.features.boxes import has_boxes
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.spec import FeatureSpec, merged_features
from tfrec_cli.images.formats import sniff
from tfrec_cli.ops.convert.append.earlier import OldDataset, raw_size
from tfrec_cli.ops.convert.design import Design
from tfrec_cli.ops.convert.options import ConvertOptions
from tfrec_cli.ops.convert.sampleparts import SamplePart, parse_each
from tfrec_cli.ops.convert.work import SampleFeed
from tfrec_cli.records.example import Example

_SAMPLES_TRIED = 16


def refuse_other_layout(earlier: Manifest, old: OldDataset, design: Design, place: Place) -> None:
    """The first records may show a difference that later ones do not, such as a rare key."""
    differences = _differences(earlier, old, old.first.census, design)
    if differences and not (earlier.features and design.features):
        differences = _differences(earlier, old, old.whole.census, design)
    if (
        has_boxes(design.spec)
        and design.box_unit
        and (unit := old.box_unit) not in (None, design.box_unit)
    ):
        differences.append(f"their boxes are in {design.box_unit}, and not in {unit}")
    if differences:
        raise other_layout(place, differences)


def _differences(
    earlier: Manifest, dataset: OldDataset, census: Census, design: Design
) -> list[str]:
    old, new = earlier.features, design.features
    if not (old and new):
        old = {
            key: FeatureSpec(
                key,
                min(census.types.get(key, ()), default=None),
                optional=census.present[key] < census.examples,
            )
            for key in sorted({*census.types, *(census.sequences or ())})
        }
        new = {key: FeatureSpec(key, kind) for key, kind in design.types.items()}
    differences = [f'they add "{key}"' for key in new if key not in old]
    for key, spec in old.items():
        if key not in new:
            if not spec.optional:
                differences.append(f'they lack "{key}"')
        elif (own := _form(new[key])) != _form(spec) and spec.type and new[key].type:
            differences.append(f'"{key}" is {own}, and not {_form(spec)}')
        elif other := [
            name for name, one in spec.details.items() if new[key].details.get(name, one) != one
        ]:
            differences.append(f'"{key}" has other {some_of(other)}')
    if census.label_width != design.label_width:
        differences.append(f"a label has {design.label_width} values, and not {census.label_width}")
    if not design.encoder.settings.recipe.steps:
        differences += _other_sides(dataset.spec.images, design.spec.images)
    if design.class_map.has_names and design.classes and not earlier.classes:
        differences.append("it has no class map to give their classes its ids")
    return differences


def _other_sides(old: Sequence[ImageStorage], new: Sequence[ImageStorage]) -> Iterator[str]:
    """Portraits have as many bytes as landscapes, and no feature may tell them apart."""
    for before, now in zip(old, new, strict=False):
        if before.shape and now.shape and before.shape[:2] != now.shape[:2]:
            own, usual = (size_text(shape[1::-1]) for shape in (now.shape, before.shape))
            yield f'"{now.key}" is {own}, and not {usual}'


def refuse_other_pixels(old: OldDataset, feeds: Sequence[SampleFeed], place: Place) -> None:
    """Where no manifest describes the images, the first new ones must read as the old ones do."""
    parts = (SamplePart(feed, 0, min(len(feed), _SAMPLES_TRIED)) for feed in feeds)
    payloads = (one for part in parts for one in part.payloads())
    for example in filter(None, parse_each(payloads)):
        for image in (*old.spec.images, *old.spec.masks):
            if difference := _misfit(image, example):
                raise other_layout(place, [f'"{image.key}": {difference}'])
        size = raw_size(old.spec, example)
        is_new = size and size not in old.first.raw_sizes and size not in old.whole.raw_sizes
        if is_new and len(sizes := old.whole.raw_sizes) == 1:
            key, new, usual = old.spec.images[0].key, size_text(size), size_text(min(sizes))
            raise other_layout(place, [f'"{key}" is {new}, and not {usual}'])


def _misfit(image: ImageStorage, example: Example) -> str | None:
    for item in image.items(example)[:1]:
        if image.form == "encoded":
            return None if sniff(image.stored_bytes(item)) else "it is no image file"
        if image.states_size:
            try:
                replace(image, shape_guessed=False).pixels(example, item)
            except SampleError as error:
                return str(error)
    return None


def other_layout(place: Place, differences: Sequence[str]) -> TfrecError:
    return TfrecError(
        f"--append: the new records have another layout than {place}: "
        f"{some_of(differences, 4)}; give them the same features, as a table can, "
        "or convert both together into a new dataset"
    )


def _form(spec: FeatureSpec) -> str:
    if spec.encoding == "raw":
        return f"raw {spec.type}"
    is_list = spec.is_list and spec.role in ("label", "label_name")
    return f"a list of {spec.type}" if is_list else str(spec.type)


def grown_features(
    earlier: Manifest, new: Mapping[str, FeatureSpec], given: ConvertOptions, listener: Listener
) -> dict[str, FeatureSpec]:
    """The features of old and new records together, once the new images' shape is known."""
    is_newly_resized = given.resize and not earlier.recipe.steps
    is_newly_transformed = given.transforms and not earlier.recipe.steps
    for key in earlier.features.keys() & new.keys():
        old, spec = earlier.features[key], new[key]
        sides = list(zip(old.shape or (), spec.shape or (), strict=False))
        breaks = [before not in (None, now) for before, now in sides]  # a side that was fixed
        is_unreadable = old.encoding == "raw" and (any(breaks) or old.dtype != spec.dtype)
        is_other_size = is_newly_resized and any(before != now for before, now in sides[:2])
        if is_unreadable or is_other_size or (is_newly_transformed and any(breaks[:2])):
            raise TfrecError(
                f'--append: "{key}" would be {_shape(spec)}, where the dataset has {_shape(old)}'
            )
        if any(breaks[:2]) and old.role == "image":
            if SIZE in earlier.recipe.unknown:
                size = "x".join(map(str, (old.shape or ())[1::-1]))
                raise TfrecError(
                    f'--append: "{key}" is {size} throughout, and the manifest does not say how '
                    f"it got that size; give --resize {size}, and the --fit that it had, "
                    "or convert both together into a new dataset"
                )
            listener.note(f'"{key}" was {_shape(old)} throughout, and now varies; see --resize')
    return merged_features([earlier.features, new]) if earlier.features and new else {}


def _shape(spec: FeatureSpec) -> str:
    sides = "x".join(str(side or "any") for side in spec.shape or ())
    return f"{sides} {spec.dtype}" if spec.encoding == "raw" else sides

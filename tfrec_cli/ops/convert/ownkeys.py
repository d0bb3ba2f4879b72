"""The design of records that are made from records, and keep their own keys."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.sample import LABEL, MASK, Field
from tfrec_cli.core.text import some_of
from tfrec_cli.core.values import ValueType
from tfrec_cli.dataset.manifest import Manifest
from tfrec_cli.dataset.tfds.description import TfdsDescription
from tfrec_cli.editing.edits import Edits
from tfrec_cli.editing.form import RecordForm, StoredRecords
from tfrec_cli.features.boxes import has_boxes
from tfrec_cli.features.image.first import completed_image
from tfrec_cli.features.kind import ConvertSettings
from tfrec_cli.features.label import LabelKind
from tfrec_cli.features.spec import COLUMN, CONSTANT, MAPS, FeatureSpec, RecordSpec, merged_features
from tfrec_cli.features.value import WIDTHS
from tfrec_cli.images.recipe import Recipe
from tfrec_cli.ops.convert.classcopies import refuse_stale_copies
from tfrec_cli.ops.convert.design import Design, class_map_for, for_convert, stated_kinds
from tfrec_cli.ops.convert.encoder import Encoder
from tfrec_cli.ops.convert.maskids import mask_formats, refuse_unnamed_masks
from tfrec_cli.ops.convert.options import ParsedOptions
from tfrec_cli.ops.convert.redescribe import (
    edited_description,
    refuse_other_keys,
    with_each,
    with_new_pictures,
)
from tfrec_cli.ops.tfdsfolder import shared_description
from tfrec_cli.records.example import Feature
from tfrec_cli.schemas.keys import MODEL_KEYS, SCHEMAS
from tfrec_cli.schemas.layout import Layout
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.classes import ClassMap

_Types = dict[str, ValueType | None]


def have_one_layout(sources: Collection[StoredRecords]) -> bool:
    """Whether one reader would read all these records."""
    first, *others = map(_layout, sources)
    units = {one.box_unit for one in sources} - {None}
    return len(units) < 2 and all(other == first for other in others)


def own_schema(sources: Collection[StoredRecords], option: str) -> str:
    """The schema that gives these records the keys that they have."""
    manifests = [manifest for one in sources for manifest in one.dataset.manifests]
    names = {one.schema if one.features else None for one in manifests}
    is_changed = any(one.recipe.keys for one in manifests)
    is_described = all(one.dataset.features for one in sources)
    if len(names) != 1 or is_changed or not (is_described and (name := names.pop())):
        raise UsageError(f"{option} lays the records out anew; choose their keys with --schema")
    return name


def _layout(stored: StoredRecords) -> object:
    spec, types = stored.form.spec, stored.census.types
    meant = {
        key: (one.role, types.get(key), one.details)
        for key, one in spec.specs.items()
        if one.has_meaning
    }
    forms = [
        (one.form, one.wrapping) if one.form == "encoded" else (one.wrapping, one.dtype, one.shape)
        for one in (*spec.images, *spec.masks)
    ]
    return meant, forms, spec.key("label") in stored.census.lists


class OwnKeysDesign(Design):
    """Changes only what the options ask for. A record that needs no change is copied."""

    def __init__(
        self, options: ParsedOptions, catalog: Catalog, earlier: Manifest | None, listener: Listener
    ) -> None:
        super().__init__(listener)
        sources, changes = list(catalog.stored.values()), options.key_changes
        spec = sources[0].form.spec
        self.class_map = class_map_for(options, catalog, _first_id(catalog), earlier, listener)
        self._given_recipe = _pixel_changes(options.recipe, sources, listener)
        if options.class_changes or options.recipe.steps:
            _note_guessed_lists(sources[0], listener)
        is_raw = not spec.images or spec.images[0].form != "encoded"
        recipe = options.recipe.for_source(keeps_raw=is_raw)

        types = _types(sources)
        added = _joined_features(catalog, spec, types)
        types |= {key: one.type for key, one in added.items()}
        if is_raw and recipe.encoding != "raw":
            for one in spec.with_role("dtype"):
                types.pop(one.key, None)
        scalars = (one for one in spec.specs.values() if one.layout and not one.layout.shape)
        dtypes = {
            one.key: one.layout.dtype
            for one in scalars
            if one.layout and one.layout.encoding == "none"
        }
        self.key_changes = changes = changes.with_groups(types).with_types(dtypes)
        keys, constants = changes.final_keys(types, listener), changes.kept_constants
        self._keys, self.kinds = keys, stated_kinds(options, catalog, keys)
        self.types = {new: types[key] for key, new in keys.items()}
        self.types |= {key: feature.kind for key, feature in constants.items()}
        self.features = _described(sources, added, keys, constants)
        self.box_unit = next(filter(None, (stored.box_unit for stored in sources)), None)
        self.schema_name = _schema_name(sources, is_described=bool(self.features))

        if not options.is_trial:
            kept = keys.keys() - spec.keys(["object_label"])
            refuse_stale_copies(catalog, self.class_map, kept, options)
            masks = [MASK.name for one in spec.class_masks[:1] if one.key in keys]
            refuse_unnamed_masks(options, catalog, self.class_map, {*keys, *masks})
        formats = mask_formats(catalog, self.class_map).items()
        mask_values = {source: own.new_values for source, own in formats if own.new_values}
        if mask_values:
            spec.refuse_weak_guesses(for_convert)
        renumbers = _renumbers(catalog, self.class_map)
        renumbers |= not options.is_trial and any(one.census.has_conflicts for one in sources)
        self.classes = _classes(catalog, self.class_map, renumbers=renumbers)
        names = {number: name for name, number in self.classes.items()}
        self.spec = RecordSpec((spec.specs | added).values(), names)
        self.label_width = max(stored.census.label_width for stored in sources)
        if renumbers and self.label_width > 1:  # a one-hot row shrinks only if classes are chosen
            least = 0 if options.class_changes and not earlier else self.label_width
            self.label_width = max(max(names, default=0) + 1, least)
        may_repeat_ids = len(sources) > 1 or options.copies > 1 or earlier is not None
        may_repeat_ids |= catalog.repeats_ids
        checks_images = recipe.check_pixels and not (self._given_recipe or options.is_trial)
        edits = Edits(
            self._given_recipe,
            renumbers,
            self.label_width if renumbers else None,
            {key: one.type for key, one in added.items() if one.type},
            {key: keys.get(key) for key in types if keys.get(key) != key},
            constants,
            may_repeat_ids and bool(spec.key("source_id")),
            {} if options.is_trial else mask_values,
            frozenset(_unchecked(catalog) if checks_images else ()),
        )
        step_values = None
        if description := shared_description([stored.dataset for stored in sources]):
            try:
                refuse_other_keys(spec, options.recipe)
                self.description, step_values = edited_description(
                    description, self.spec, edits, added, self.classes
                )
            except UsageError as error:
                if spec.has_steps:  # nothing else would tell their steps apart
                    raise
                self.why_undescribed = error.message
        self.encoder = Encoder(
            catalog.kinds(),
            Layout({}, {}),
            ConvertSettings(recipe, self.class_map.labels),
            options.seed,
            options.copies,
            options.max_record_size,
            {n: _with_features(stored.form, added) for n, stored in catalog.stored.items()},
            edits,
            step_values=step_values,
        )

    def completed_description(self) -> TfdsDescription | None:
        if not (self.description and (recipe := self._given_recipe)):
            return self.description
        features, changed = {one.layout.key: one for one in self.description.features}, {}
        moves, first = recipe.moves, self._report.shared_shape()
        for old, new in self._keys.items():
            spec = self.spec[old]
            if new not in features or not spec.layout:
                continue
            stored = (
                first if spec.storage in self.spec.images[:1] else self._report.shared_shape(old)
            )
            if spec.role == "object_mask" or spec.storage in self.spec.class_masks:
                stored = (*first[:2], 1, None) if moves else ()
            if stored and (spec.storage or spec.role == "object_mask"):
                changed[new] = with_new_pictures(features[new], spec, stored, recipe)
        return with_each(self.description, changed)

    def completed_features(self) -> dict[str, FeatureSpec]:
        features, settings = super().completed_features(), self.encoder.settings
        if not self._given_recipe:
            return features
        is_raw, sides = settings.recipe.encoding == "raw", self._report.shared_shape()[:2]
        image = self.spec.images[0]
        has_own_size = image.layout and image.form != "encoded"
        if is_raw and None in sides and not (image.size_keys or image.tensor_rank or has_own_size):
            raise TfrecError(
                "the raw pictures would differ in size, and no feature holds it; "
                "give them one with --resize, or add the features with --schema simple"
            )
        old_keys = {new: old for old, new in self._keys.items()}
        for key, spec in features.items():
            if spec.role == "image":
                spec = replace(spec, encoding="raw" if is_raw else None)
                name = old_keys[key] if spec.image else ""
                features[key] = completed_image(spec, self._report, name)
            elif spec.role == "mask":
                features[key] = replace(spec, shape=sides)
        return features


def _described(
    sources: Sequence[StoredRecords],
    added: Mapping[str, FeatureSpec],
    keys: Mapping[str, str],
    constants: Mapping[str, Feature],
) -> dict[str, FeatureSpec]:
    """The manifest's features. A guess about another tool's records is not put there."""
    if not all(described := [stored.dataset.features for stored in sources]):
        return {}
    specs = {**merged_features(described), **added}
    kept = [replace(one, key=keys[key]) for key, one in specs.items() if key in keys]
    kept += (FeatureSpec(key, one.kind, CONSTANT) for key, one in constants.items())
    return {one.key: _of_renamed_image(one, keys) for one in kept}


def _of_renamed_image(spec: FeatureSpec, keys: Mapping[str, str]) -> FeatureSpec:
    """The size of a further image that is left out must not pass for that of the first."""
    if spec.image and spec.image not in keys:
        return replace(spec, image=None, role=COLUMN)
    return replace(spec, image=spec.image and keys[spec.image])


def _with_features(form: RecordForm, added: Mapping[str, FeatureSpec]) -> RecordForm:
    """`--join` may give the first labels."""
    new = [one for one in added.values() if one.role in LabelKind.roles]
    return form._replace(spec=form.spec.updated(new))


def _unchecked(catalog: Catalog) -> Iterator[int]:
    """The sources with image files, unless `convert` has laid them out and decoded each."""
    for number, (form, _, dataset, *_) in catalog.stored.items():
        is_checked = dataset.features and not any(
            one.recipe.reading.get("check") == "structure" or "suspect" in one.problems
            for one in dataset.manifests
        )
        if not is_checked and any(one.form == "encoded" for one in form.spec.images):
            yield number


def _first_id(catalog: Catalog) -> int:
    """TensorFlow's models keep 0 for the background, where these records have done so."""
    spec = catalog.stored[0].form.spec
    has_zero = any(0 in one.labels or 0 in one.names for one in catalog.labels.sources)
    return int(not has_zero and (has_boxes(spec) or spec.key("label") == MODEL_KEYS["label"]))


def _pixel_changes(
    recipe: Recipe, sources: Sequence[StoredRecords], listener: Listener
) -> Recipe | None:
    """The recipe if it asks for anything, and if that can be done."""
    spec, name = sources[0].form.spec, sources[0].dataset.name
    if recipe.mask_dtype:
        raise UsageError("--mask-dtype: masks keep their form, unless --schema lays them out anew")
    asks = recipe.steps or recipe.dtype or recipe.color not in ("", "keep")
    if not (asks or recipe.encoding not in ("", "keep")):
        return None
    if not spec.images:
        raise TfrecError(
            f"{name}: no images were found in the records; --image-key names them",
            list(map(for_convert, spec.undecided)),
        )
    spec.refuse_weak_guesses(for_convert)
    for guess in (*spec.explanations(scaled=False), *spec.notes_on_maps()):
        listener.note(for_convert(guess))
    alone = (one.key for one in spec.images if one not in spec.pairs and not one.layout)
    pictures = [key for key in alone if spec[key].kind not in MAPS and spec[key].basis != "option"]
    if len(pictures) > 1:
        listener.note(
            f"{some_of(pictures)} are all changed as pictures, and a resize gives them one size; "
            "--kind KEY=mask names a mask"
        )
    return recipe


def _note_guessed_lists(stored: StoredRecords, listener: Listener) -> None:
    specs = () if stored.dataset.features else stored.form.spec.specs.values()
    guessed = (one for one in specs if one.per_object and not one.has_meaning)
    if keys := [one.key for one in guessed if one.basis == "content"]:
        listener.note(
            f"{some_of(keys)}: taken to have a value for each box, which is left out with it"
        )


def _types(sources: Sequence[StoredRecords]) -> _Types:
    """The type of each key. It raises if two sources disagree."""
    types: _Types = {}
    for _, census, dataset, *_ in sources:
        for key, found in sorted(census.types.items()):
            own, known = max(found, key=WIDTHS.index, default=None), types.get(key)
            if own and known and own != known:
                raise TfrecError(
                    f'"{key}" is {own} in {dataset.name} and {known} before; '
                    "--schema lays the sources out alike"
                )
            types[key] = known or own
        types |= {key: types.get(key) for key in sorted(census.sequences or ())}
    return types


def _joined_features(catalog: Catalog, spec: RecordSpec, types: _Types) -> dict[str, FeatureSpec]:
    """The features that `--join` replaces, which keep their types, and those that it adds."""
    added = {}
    for key, (value_type, is_list, _) in (catalog.join.formats if catalog.join else {}).items():
        if spec[key].has_meaning and spec[key].role not in ("filename", "source_id", "synset"):
            raise TfrecError(
                f'--join: "{key}" follows from the image or its objects; drop that column'
            )
        if (old := types.get(key)) and WIDTHS.index(old) < WIDTHS.index(value_type):
            raise TfrecError(
                f'--join: "{key}" is {old} in the records, and {value_type} in the table'
            )
        if not (is_list or spec[key].per_step) and any(
            key in one.census.lists for one in catalog.stored.values()
        ):
            raise TfrecError(f'--join: "{key}" is a list in the records; give lists, in JSON Lines')
        is_rare = catalog.count(Field("value", key)) < catalog.total
        if spec[key].has_meaning:
            added[key] = replace(spec[key], type=old)
        else:
            is_list |= spec[key].is_list
            added[key] = FeatureSpec(
                key, old or value_type, COLUMN, is_list, spec[key].per_object, is_rare
            )
    if (
        catalog.labels.joined
        and LABEL in catalog.fields
        and not (spec.key("label") or spec.key("label_name"))
    ):
        are_clips = any(one.in_sequence for one in spec.images[:1])
        usual = (
            SCHEMAS["video"].keys
            if are_clips
            else MODEL_KEYS
            if MODEL_KEYS["image"] in types
            else {}
        )
        is_rare = catalog.count(LABEL) < catalog.total
        for role in ("label", "label_name"):
            if (key := usual.get(role, role)) in types:
                raise TfrecError(f'--join: "{key}" does not hold classes; see --label-key')
            is_list = catalog.fields[LABEL].details.is_list
            added[key] = FeatureSpec(key, LabelKind.roles[role], role, is_list, optional=is_rare)
    return added


def _renumbers(catalog: Catalog, class_map: ClassMap) -> bool:
    """Whether some class is left out, renamed or given another id, or a one-hot row grows."""
    width = max(stored.census.label_width for stored in catalog.stored.values())
    for number, (form, census, *_) in catalog.stored.items():
        own, classes = catalog.labels.sources[number], class_map.of_source(number)
        has_names = bool(census.namings)
        for label in own.labels.keys() & classes.keys():
            if not (new := classes[label]):
                return True
            is_renamed = (has_names or isinstance(label, str)) and new[1] != form.name_of(label)
            if is_renamed or (isinstance(label, int) and new[0] != label):
                return True
        if 1 < census.label_width < max(width, max(class_map.classes.values(), default=0) + 1):
            return True
    return False


def _classes(catalog: Catalog, class_map: ClassMap, *, renumbers: bool) -> dict[str, int]:
    """The manifest's class map. Ids that nothing names or changes need none, nor do bare names."""
    if any(isinstance(label, str) for one in catalog.labels.sources for label in one.labels):
        return {}
    had_one = any(stored.form.is_closed for stored in catalog.stored.values())
    return class_map.classes if had_one or renumbers or class_map.has_names else {}


def _schema_name(sources: Sequence[StoredRecords], *, is_described: bool) -> str | None:
    """The Object Detection API's records get a label map, whoever wrote them."""
    if is_described:
        return sources[0].dataset.manifests[0].schema
    is_detection = sources[0].form.spec.key("object_label") == MODEL_KEYS["object_label"]
    return "detection" if is_detection else None

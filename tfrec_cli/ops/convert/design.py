"""What the records will look like: their schema, classes, images and keys."""

from collections.abc import Mapping

from tfrec_cli.core.diagnostics import Listener, Report
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.imports import require
from tfrec_cli.core.sample import BOXES, CLIP, IMAGE, LABEL, MASK, OBJECT_MASKS, TILE_FIELDS, Field
from tfrec_cli.core.text import plural
from tfrec_cli.core.values import ValueType
from tfrec_cli.dataset.classfiles import read_classes
from tfrec_cli.dataset.finder import merged_kinds
from tfrec_cli.dataset.manifest import Manifest
from tfrec_cli.dataset.tfds.description import TfdsDescription
from tfrec_cli.features.image.depth import refuse_lost_depth
from tfrec_cli.features.kind import ConvertSettings, FeatureKind
from tfrec_cli.features.ragged import partial_kinds
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.features.value import ValueFormat
from tfrec_cli.images.recipe import Recipe
from tfrec_cli.ops.convert.classcopies import refuse_stale_copies
from tfrec_cli.ops.convert.encoder import Encoder
from tfrec_cli.ops.convert.maskids import mask_formats, refuse_unnamed_masks, unnamed_masks
from tfrec_cli.ops.convert.movedcolumns import CARRIED
from tfrec_cli.ops.convert.options import ParsedOptions
from tfrec_cli.ops.convert.painting import (
    as_labelme_counts,
    paints_masks,
    with_background,
)
from tfrec_cli.schemas.keys import RLDS, SCHEMAS
from tfrec_cli.schemas.layout import KeyChanges, Layout, lay_out
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.classes import ClassMap, make_class_map
from tfrec_cli.sources.kind import OUTLINE_OPTIONS
from tfrec_cli.sources.options import SourceSettings

_NEEDS = {IMAGE: "images", BOXES: "boxes", MASK: "masks or outlines", CLIP: "videos"}


class Design:
    """The design of one job's records. The workers' reports complete it."""

    schema_name: str | None
    class_map: ClassMap
    classes: dict[str, int]  # for the manifest
    features: dict[str, FeatureSpec]  # likewise; none if another tool's records keep their keys
    types: Mapping[str, ValueType | None]  # of each key that is written
    spec: RecordSpec  # for choosing among the records
    kinds: dict[str, str]  # as `--kind` has given them, now or to a source, under the final keys
    encoder: Encoder
    key_changes: KeyChanges  # with each key that a group's name stands for
    description: TfdsDescription | None = None  # of the records, if they have no `features`
    why_undescribed: str | None = None  # if its sources have one, and an edit rules it out
    label_width: int = 1  # more for a one-hot row
    box_unit: str | None = "fractions"

    def __init__(self, listener: Listener) -> None:
        self._listener, self._report = listener, Report()

    def watch(self, report: Report) -> None:
        """Take in what one task has seen."""
        self._report.tally += report.tally
        for shape in report.shapes:
            self._report.add_shape(shape[:-1], shape[-1])
        refuse_lost_depth(self._report, is_final=False)

    def completed_features(self) -> dict[str, FeatureSpec]:
        refuse_lost_depth(self._report, is_final=True)
        return dict(self.features)

    def completed_description(self) -> TfdsDescription | None:
        return self.description


def stated_kinds(
    options: ParsedOptions, catalog: Catalog, final: Mapping[str, str]
) -> dict[str, str]:
    """`final` has the new key of each feature that stays."""
    kinds = merged_kinds([one.dataset.kinds for one in catalog.stored.values()])
    kinds |= options.reading.kinds
    return {final[key]: kind for key, kind in kinds.items() if key in final}


def class_map_for(
    options: ParsedOptions,
    catalog: Catalog,
    first_id: int,
    earlier: Manifest | None,
    listener: Listener,
    *,
    paints: bool = False,
) -> ClassMap:
    reading, changes = options.reading, options.class_changes
    fixed = read_classes(reading.classes, reading.text_encoding) if reading.classes else None
    is_classless = not (catalog.labels.codes or any(one.names for one in catalog.labels.sources))
    if changes and catalog.mask_sources and is_classless and not reading.map_mask:
        raise unnamed_masks(
            catalog.labels.sources[min(catalog.mask_sources)].path, has_labels=False
        )
    grown = earlier.classes if earlier else None
    if not paints:
        return make_class_map(catalog.labels, fixed, first_id, changes, grown, listener)
    fixed = fixed and as_labelme_counts(fixed)
    found = make_class_map(catalog.labels, fixed, 1, changes, grown, listener, paints=True)
    known = *(fixed.classes if fixed else ()), *catalog.labels.sources[0].names.values()
    return with_background(found, known)


class SchemaDesign(Design):
    """Records whose keys a schema gives."""

    def __init__(
        self, options: ParsedOptions, catalog: Catalog, earlier: Manifest | None, listener: Listener
    ) -> None:
        super().__init__(listener)
        _check_stored(catalog, listener)
        self.key_changes = options.key_changes
        if options.recipe.tiling:
            catalog.add_to_all(TILE_FIELDS, ValueFormat("int64"), "--tile")
        paints = paints_masks(options.reading.schema, catalog)
        if paints and options.is_trial:  # samples are chosen by their objects
            options, paints = _for_objects(options, catalog), False
        self.schema_name = _choose_schema(options.reading.schema, catalog, listener, paints=paints)
        schema = SCHEMAS[self.schema_name]
        recipe = _fit_recipe(options, self.schema_name, catalog)
        _check_outline_options(options.reading, self.schema_name, paints=paints)
        self.class_map = class_map_for(
            options, catalog, schema.first_label, earlier, listener, paints=paints
        )
        has_names, kinds = self.class_map.has_names, self.feature_kinds(catalog)
        if paints:
            from tfrec_cli.features.paintedmask import PaintedMaskKind

            kinds[MASK] = PaintedMaskKind(MASK.name)
        for source, own in mask_formats(catalog, self.class_map).items():
            kinds[MASK] = kinds[MASK].declared(own, source)
        if earlier and earlier.features:
            has_names = any(spec.role == "label_name" for spec in earlier.features.values())
            has_names |= "label_name" in (
                *options.key_changes.without,
                *options.key_changes.renames,
            )
            has_names |= options.key_changes.earlier("label_name") != "label_name"
            before = RecordSpec(earlier.features.values())
            kinds = {field: kind.continued(before) for field, kind in kinds.items()}
        settings = ConvertSettings(
            recipe,
            self.class_map.labels,
            has_class_names=has_names or schema.always_names,
            has_filenames=catalog.has_filenames,
            always_names=schema.always_names,
            stores_hash="sha256" in schema.keys,
            has_pairs=any(field.kind == "paired_image" for field in kinds),
            channels_first=options.reading.channels_first,
        )
        described = {
            field: kind.describe(
                settings, optional=kind.blank is None and catalog.count(field) < catalog.total
            )
            for field, kind in kinds.items()
        }
        layout, self.features = lay_out(described, schema, options.key_changes, listener)
        self.classes = self.class_map.classes
        is_named = options.reading.classes or any(one.names for one in catalog.labels.sources)
        names_values = is_named or LABEL in kinds or layout.keys.get(BOXES)
        if MASK in catalog.fields and not names_values:  # ids that were made up for the boxes
            self.classes = dict(earlier.classes) if earlier else {}
        carried = (f for f in kinds if f.kind in (*CARRIED, "paired_image") and layout.keys[f])
        final = {field.name: layout.main_key(field) for field in carried}
        self.kinds = stated_kinds(options, catalog, final)
        self.types = {key: spec.type for key, spec in self.features.items()}
        self.spec = RecordSpec(self.features.values(), {n: c for c, n in self.classes.items()})
        forms = {number: stored.form for number, stored in catalog.stored.items()}
        names = {n: one.names for n, one in enumerate(catalog.labels.sources) if n not in forms}
        self.encoder = Encoder(
            kinds,
            layout,
            settings,
            options.seed,
            options.copies,
            options.max_record_size,
            forms,
            source_names=names,
        )
        if not options.is_trial:
            _refuse_boxes_without_masks(kinds, layout)
            kept = {field.name for field, keys in layout.keys.items() if keys}
            refuse_stale_copies(catalog, self.class_map, kept, options)
            refuse_unnamed_masks(options, catalog, self.class_map, kept)
        if "source_id" not in schema.keys:
            for form, census, *_ in catalog.stored.values():
                listener.omit("image ids", census.present[str(form.spec.key("source_id"))])

    def feature_kinds(self, catalog: Catalog) -> dict[Field, FeatureKind]:
        return catalog.kinds()

    def watch(self, report: Report) -> None:
        super().watch(report)
        for kind in self.encoder.kinds.values():
            kind.review(self._report, is_final=False)

    def completed_features(self) -> dict[str, FeatureSpec]:
        features, settings = super().completed_features(), self.encoder.settings
        for field, kind in self.encoder.kinds.items():
            kind.review(self._report, is_final=True)
            for key, _ in self.encoder.layout.keys[field].values():
                features[key] = kind.complete(features[key], self._report, settings)
        roles = {spec.role for spec in features.values()}
        is_raw = settings.recipe.encoding == "raw" and "image" in roles
        if is_raw and None in self._report.shared_shape()[:2] and not roles >= {"height", "width"}:
            raise TfrecError(
                "the raw pictures differ in size, and no feature would hold it; "
                "keep height and width, or give them one size with --resize"
            )
        for spec in features.values():
            if (
                spec.role == "image"
                and spec.encoding == "raw"
                and not (spec.dtype or spec.optional)
            ):
                self._listener.note(
                    f'"{spec.key}" has pixels of several dtypes, and each record states its own; '
                    "--dtype gives all the same"
                )
        return features


def _for_objects(options: ParsedOptions, catalog: Catalog) -> ParsedOptions:
    """Their masks would be slow to make, and an object need not have one."""
    masks = [SCHEMAS["detection"].keys["object_mask"]] * (OBJECT_MASKS in catalog.fields)
    reading = options.reading._replace(schema="detection")
    return options._replace(reading=reading, key_changes=KeyChanges(without=masks))


def _refuse_boxes_without_masks(kinds: Mapping[Field, FeatureKind], layout: Layout) -> None:
    """A trainer that loads masks needs one for every box."""
    masks = layout.keys.get(OBJECT_MASKS)
    if masks and kinds[BOXES].details_of.keys() - kinds[OBJECT_MASKS].details_of.keys():
        raise UsageError(
            "some sources have a mask for each object and others have none; read the annotation "
            f"files of those with --instance-masks, or add --without {masks['object_mask'][0]}"
        )


def refuse_partial_lists(features: Mapping[str, FeatureSpec]) -> None:
    """Values cannot be read without the lists that count them."""
    spec = RecordSpec(features.values())
    for kind in partial_kinds(spec):
        left = spec.keys(kind.roles)
        raise UsageError(
            f"{', '.join(left)} cannot be read without what is left out; keep all "
            f"{len(kind.roles)} lists, or add --without {','.join(left)}"
        )


def _check_stored(catalog: Catalog, listener: Listener) -> None:
    for form, census, dataset, *_ in catalog.stored.values():
        if form.spec.has_steps:
            raise TfrecError(
                f"{dataset.name} holds episodes, which keep their keys; convert it on its own or "
                "with others of its layout, without --schema or --tile"
            )
        if census.sequences is not None:
            raise TfrecError(
                f"{dataset.name} holds SequenceExamples, for which no schema has a place; "
                "convert it on its own, without --schema or --tile"
            )
        form.spec.refuse_weak_guesses(for_convert)
        for guess in form.spec.explanations(scaled=False):
            listener.note(f"{dataset.name}: {for_convert(guess)}")


def for_convert(explanation: str) -> str:
    """In `convert`, `--dtype` is about the output."""
    return explanation.replace("--dtype", "--source-dtype")


def _choose_schema(given: str | None, catalog: Catalog, listener: Listener, *, paints: bool) -> str:
    has_boxes = BOXES in catalog.fields
    name = given or catalog.own_schema or ("detection" if has_boxes else "simple")
    if catalog.own_schema not in (None, name):
        raise UsageError(
            f"--schema {name} has no place for what needs --schema {catalog.own_schema}"
        )
    if name == RLDS and not catalog.own_schema:
        raise UsageError(
            f"--schema {RLDS} needs episodes: HDF5, LeRobot's format, or rows with steps"
        )
    for field in SCHEMAS[name].needs:
        if field not in catalog.fields and not (paints and field == MASK):
            raise UsageError(f"--schema {name} needs {_NEEDS[field]}, and the source has none")
    if IMAGE in SCHEMAS[name].needs and (without := catalog.total - catalog.count(IMAGE)):
        raise UsageError(
            f"--schema {name} needs images, and there is none in {plural(without, 'row')}"
        )
    if has_boxes and name != "detection" and not paints:
        listener.note(f"--schema {name} has no place for boxes, so they are left out")
        listener.omit("boxes", catalog.objects)
    return name


def _fit_recipe(options: ParsedOptions, name: str, catalog: Catalog) -> Recipe:
    schema = SCHEMAS[name]
    may_be_raw = schema.allows_raw or bool(options.recipe.encoding)
    recipe = options.recipe.for_source(keeps_raw=catalog.has_only_raw_pixels and may_be_raw)
    if recipe.encoding not in ("keep", *schema.formats) and not (
        recipe.encoding == "raw" and schema.allows_raw
    ):
        formats = " or ".join(schema.formats)
        raise UsageError(f"--schema {name} holds {formats}, not --encoding {recipe.encoding}")
    return recipe._replace(formats=schema.formats)


def _check_outline_options(reading: SourceSettings, schema: str, *, paints: bool) -> None:
    for flag in (reading.flag(name) for name in OUTLINE_OPTIONS if getattr(reading, name)):
        if schema != "detection" and not paints:
            raise UsageError(f"{flag} needs boxes and --schema detection")
    if paints or reading.instance_masks:
        require(
            "pycocotools.mask", "coco", "painting class masks" if paints else "--instance-masks"
        )

"""What the records will look like: their schema, classes, images and keys."""

from tfrec_cli.core.diagnostics import Listener, Report
from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.imports import require
from tfrec_cli.core.sample import BOXES, IMAGE, MASK
from tfrec_cli.core.text import plural
from tfrec_cli.dataset.classfiles import read_classes
from tfrec_cli.features.kind import ConvertSettings
from tfrec_cli.features.spec import FeatureSpec
from tfrec_cli.images.recipe import Recipe
from tfrec_cli.ops.convert.options import ParsedOptions
from tfrec_cli.schemas import SCHEMAS
from tfrec_cli.schemas.layout import lay_out
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.classes import make_class_map

_NEEDS = {IMAGE: "images", BOXES: "boxes", MASK: "masks"}


class RecordDesign:
    """The design of one job's records. The workers' reports complete it."""

    def __init__(self, options: ParsedOptions, catalog: Catalog, listener: Listener) -> None:
        self._listener, self._report = listener, Report()
        self.schema_name = _choose_schema(options.reading.schema, catalog, listener)
        schema = SCHEMAS[self.schema_name]
        recipe = _fit_recipe(options, self.schema_name, catalog)
        reading = options.reading
        fixed = read_classes(reading.classes, reading.text_encoding) if reading.classes else None
        self.class_map = make_class_map(catalog.labels, fixed, schema.first_label, listener)
        self.settings = ConvertSettings(
            recipe,
            self.class_map.labels,
            has_class_names=self.class_map.has_names or schema.always_names,
            has_filenames=catalog.has_filenames,
            always_names=schema.always_names,
            stores_hash="sha256" in schema.keys,
        )
        self.kinds = catalog.kinds()
        described = {
            field: kind.describe(self.settings, optional=catalog.counts[field] < catalog.total)
            for field, kind in self.kinds.items()
        }
        self.layout, self.features = lay_out(described, schema, options.key_changes, listener)

    def watch(self, report: Report) -> None:
        """Take in what one task has seen."""
        self._report.tally += report.tally
        for shape in report.shapes:
            self._report.add_shape(shape)
        for kind in self.kinds.values():
            kind.review(self._report, is_final=False)

    def completed_features(self) -> dict[str, FeatureSpec]:
        features = dict(self.features)
        for field, kind in self.kinds.items():
            kind.review(self._report, is_final=True)
            for key, _ in self.layout.keys[field].values():
                features[key] = kind.complete(features[key], self._report, self.settings)
        roles = {spec.role for spec in features.values()}
        is_raw = self.settings.recipe.encoding == "raw" and "image" in roles
        if is_raw and None in self._report.shared_shape()[:2] and not roles >= {"height", "width"}:
            self._listener.note(
                "the raw pictures differ in size and --only leaves out height or width, "
                "so readers must guess"
            )
        return features


def _choose_schema(given: str | None, catalog: Catalog, listener: Listener) -> str:
    has_boxes = BOXES in catalog.fields
    name = given or ("detection" if has_boxes else "simple")
    for field in SCHEMAS[name].needs:
        if field not in catalog.fields:
            raise UsageError(f"--schema {name} needs {_NEEDS[field]}, and the source has none")
    if IMAGE in SCHEMAS[name].needs and (without := catalog.total - catalog.counts[IMAGE]):
        raise UsageError(
            f"--schema {name} needs images, and there is none in {plural(without, 'row')}"
        )
    if has_boxes and name != "detection":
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
    if options.reading.instance_masks:
        if name != "detection":
            raise UsageError("--instance-masks needs boxes and --schema detection")
        require("pycocotools.mask", "coco", "--instance-masks")
    return recipe._replace(formats=schema.formats)

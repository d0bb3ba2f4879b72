"""The design of episodes: RLDS, which TFDS's files describe in place of the manifest."""

from dataclasses import replace

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError, UsageError, Way
from tfrec_cli.core.sample import Field
from tfrec_cli.dataset.manifest import Manifest
from tfrec_cli.dataset.tfds.description import TfdsDescription
from tfrec_cli.dataset.tfds.editing import DTYPES_OF_TYPES, with_features
from tfrec_cli.dataset.tfds.featuretree import (
    Node,
    TfdsFeature,
    dict_node,
    image_node,
    sequence_node,
    steps_node,
    tensor_node,
    text_node,
)
from tfrec_cli.dataset.tfds.writing import lacking
from tfrec_cli.features.camera import CameraKind
from tfrec_cli.features.image.first import completed_image
from tfrec_cli.features.kind import FeatureKind
from tfrec_cli.features.spec import FeatureSpec, RecordSpec, UnknownKind
from tfrec_cli.features.stream import StreamKind
from tfrec_cli.features.tensorlayout import TensorLayout
from tfrec_cli.meaning.cameras import can_be_picture, stream_specs
from tfrec_cli.ops.convert.design import SchemaDesign
from tfrec_cli.ops.convert.options import ParsedOptions
from tfrec_cli.ops.convert.redescribe import step_values, with_each
from tfrec_cli.records.example import Feature
from tfrec_cli.schemas.keys import ACTION, IS_TERMINAL, REWARD, RLDS, SCHEMAS, STEP_DTYPES
from tfrec_cli.schemas.layout import KeyChanges
from tfrec_cli.sources.catalog import Catalog

# What RLDS has in every step. Where a source lacks one, it is that of a finished demonstration.
_MARKS = {"steps/is_first": 0, "steps/is_last": -1, IS_TERMINAL: -1}
_DEFAULTS = {
    **dict.fromkeys(_MARKS, Feature("int64", [0])),
    REWARD: Feature("float", [0.0]),
    "steps/discount": Feature("float", [1.0]),
}
_IN_STEPS = dict_node(), steps_node(), dict_node()


class EpisodeDesign(SchemaDesign):
    """The keys under `steps/` have a value for each step, wherever their values come from."""

    def __init__(
        self, options: ParsedOptions, catalog: Catalog, earlier: Manifest | None, listener: Listener
    ) -> None:
        names = [*(field.name for field in catalog.fields), *SCHEMAS[RLDS].keys.values()]
        changes = options.key_changes.with_groups(names).with_types(STEP_DTYPES)
        missing = _missing_defaults(changes, catalog)
        changes = changes._replace(constants={**missing, **changes.constants})
        formats = {f.name: kind.details for f, kind in catalog.fields.items() if f.kind == "stream"}
        self._specs = stream_specs(formats, options.reading.kinds)
        super().__init__(options._replace(key_changes=changes), catalog, earlier, listener)
        layout, kinds = self.encoder.layout, self.encoder.kinds
        self._fields = {layout.main_key(field): field for field in kinds if layout.keys[field]}
        for key, field in () if options.is_trial else self._fields.items():
            self._check(key, field, kinds[field])
        marks = {
            key: step for key, step in _MARKS.items() if key in missing and key in self.features
        }
        features = {key: self._feature(spec) for key, spec in self.features.items()}
        skeleton = TfdsDescription((TfdsFeature((*_IN_STEPS, text_node())),))
        self.description, repeated = with_features(skeleton, features)
        own = step_values(self.description, repeated)
        actions = [one for one in own.streams if f"{one.name}/".startswith(f"{ACTION}/")]
        finite = [one for one in actions if one.value_type == "float"]
        self.encoder = self.encoder._replace(step_values=own._replace(marks=marks, finite=finite))
        if not (actions or options.is_trial):
            listener.note(f'no feature is called "{ACTION}"; --rename OLD={ACTION} names one')
        specs = ((key, self._specs.get(field.name)) for key, field in self._fields.items())
        self.kinds |= {key: str(spec.kind) for key, spec in specs if spec and spec.kind}
        self.spec = RecordSpec(
            replace(one, is_list=True) if one.key in repeated else one
            for one in self.features.values()
        )
        self.features = {}

    def feature_kinds(self, catalog: Catalog) -> dict[Field, FeatureKind]:
        kinds = catalog.kinds()
        for field, kind in kinds.items():
            if field.kind == "stream" and (spec := self._specs[field.name]).role == "image":
                if not can_be_picture(kind.details):
                    raise UsageError(f'--kind: "{field.name}" is {kind.details}, and no picture')
                kinds[field] = CameraKind(kind.name, kind.details_of, is_map=spec.kind != "image")
            elif field.kind == "stream" and spec.kind not in (None, "value"):
                advice = "convert the episodes first, and then transform their records"
                raise UsageError(f"--kind {field.name}={spec.kind}: {advice}")
        return kinds

    def _check(self, key: str, field: Field, kind: FeatureKind) -> None:
        recipe = self.encoder.settings.recipe
        if self.features[key].optional and not (field.kind == "stream" and kind.details.per_step):
            raise TfrecError(lacking(key))
        if not isinstance(kind, StreamKind):
            return
        own, doubt = kind.details, self._specs[field.name].doubt
        is_any_size = kind.layout.encoding == "image"
        unknown = 0 if is_any_size else own.shape.count(None)
        may_vary = key != ACTION and not isinstance(kind, CameraKind)
        if own.conflict or unknown > may_vary:
            way = Way("to leave it out", {"without": [*self.key_changes.without, key]})
            raise TfrecError(f'"{field.name}" is {own.conflict or own.origin}', ways=[way])
        if unknown:
            self._listener.note(f'"{field.name}" is {own.origin}; each step keeps its own length')
        is_moved = recipe.moves
        if doubt and (recipe.invents_values if doubt.matters_at == "recolour" else is_moved):
            raise UnknownKind.of(self._specs[field.name])

    def _feature(self, spec: FeatureSpec) -> TfdsFeature:
        kind = self.encoder.kinds[self._fields[spec.key]] if spec.key in self._fields else None
        if isinstance(kind, StreamKind):
            above = _IN_STEPS if kind.details.per_step else _IN_STEPS[:1]
            return TfdsFeature((*above, _leaf(kind.layout)))
        dtype = None if kind else STEP_DTYPES.get(spec.key)
        leaf = _leaf(TensorLayout("", dtype or DTYPES_OF_TYPES[str(spec.type)]))
        return TfdsFeature((dict_node(), *([sequence_node()] if spec.is_list else []), leaf))

    def completed_features(self) -> dict[str, FeatureSpec]:
        return {}

    def completed_description(self) -> TfdsDescription | None:
        assert self.description
        changed = {}
        for feature in self.description.features:
            layout, field = feature.layout, self._fields.get(feature.layout.name)
            if field and isinstance(self.encoder.kinds[field], CameraKind):
                height, width, channels, form = self._report.shared_shape(field.name)
                seen = completed_image(FeatureSpec("", role="image"), self._report, field.name)
                if layout.encoding != "image" and None in (height, width):
                    raise TfrecError(f'"{layout.name}" would differ in size; see --resize')
                own = {"encodingFormat": form} if layout.encoding == "image" else {}
                if layout.dtype == "uint8":  # files may turn out to have 16 bits
                    own["dtype"] = seen.dtype
                changed[layout.key] = feature.with_shape((height, width, channels or 3), **own)
        return with_each(self.description, changed)


def _missing_defaults(changes: KeyChanges, catalog: Catalog) -> dict[str, Feature]:
    keys = {changes.renames.get(one.name) or changes.earlier(one.name) for one in catalog.fields}
    kept = (key for key in _DEFAULTS if key not in keys and changes.earlier(key) == key)
    return {key: _DEFAULTS[key] for key in kept if key not in changes.constants}


def _leaf(layout: TensorLayout) -> Node:
    if layout.encoding == "image":
        return image_node(layout.dtype, layout.shape)
    if layout.dtype == "string" and not layout.shape:
        return text_node()
    return tensor_node(layout.dtype, layout.shape, layout.encoding)

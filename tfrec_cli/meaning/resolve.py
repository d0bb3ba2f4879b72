"""Settling what every key means, from the user's options, a manifest and some records."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

from tfrec_cli.core import values
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.text import found_keys
from tfrec_cli.dataset.classfiles import classes_of
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.firstrecords import first_examples, with_new_keys
from tfrec_cli.dataset.tfds.description import TfdsDescription
from tfrec_cli.features.boxes import CORNERS, has_boxes, lists_objects
from tfrec_cli.features.spec import COLUMN, CONSTANT, PICTURES, FeatureSpec, Hint, RecordSpec
from tfrec_cli.meaning import keynames, roles, tfdsfeatures
from tfrec_cli.meaning.doubts import AXES, doubtful_features, stated_coordinates
from tfrec_cli.meaning.objects import Lengths, box_counts, lists_of_objects
from tfrec_cli.meaning.overrides import Overrides, parse_kinds
from tfrec_cli.records.example import Example

if TYPE_CHECKING:
    from tfrec_cli.records.block import RecordBlock

# A key with values, and where a record has several boxes, whether it has as many.
Trait = tuple[str, bool | None]
_MOST_EXTENSIONS = 1000
_STEPS_SAMPLED, _MOST_LATE_RECORDS = 16, 32
_UNTOUCHED_ROLES = (COLUMN, CONSTANT, "label", "label_name", "synset", "filename", "source_id")


class Declared(NamedTuple):
    """What is stated beside the records."""

    features: Mapping[str, FeatureSpec] = {}
    kinds: Mapping[str, str] = {}
    classes: Mapping[str, int] = {}
    tfds: TfdsDescription | None = None

    @classmethod
    def of(cls, dataset: ShardSet) -> "Declared":
        features = dataset.features
        return cls(features, dataset.kinds, classes_of(dataset), None if features else dataset.tfds)

    @property
    def has_roles(self) -> bool:
        """A plain table's manifest gives types, and no meanings."""
        return any(spec.role != COLUMN for spec in self.features.values())


class _Evidence(NamedTuple):
    """What the records so far have shown."""

    traits: frozenset[Trait] = frozenset()
    box_counts: Mapping[int, int] = {}  # the records with each number of boxes
    lengths: Mapping[str, Lengths] = {}


class _Given(NamedTuple):
    declared: Declared
    overrides: Overrides
    opens_images: bool


class ResolvedSpec(RecordSpec):
    """A spec that further records can extend. A key's role and kind stay once they are settled."""

    def __init__(self, spec: RecordSpec, given: _Given, evidence: _Evidence) -> None:
        super().__init__(spec.specs.values(), spec.class_names, spec.guesses, spec.undecided)
        self._given, self._evidence = given, evidence
        self._seen = frozenset(map(itemgetter(0), evidence.traits))
        self._extensions: dict[frozenset[Trait], ResolvedSpec] = {}

    def __getitem__(self, key: str) -> FeatureSpec:
        return self.specs.get(key) or keynames.by_name(key)

    def updated(self, changed: Iterable[FeatureSpec]) -> "ResolvedSpec":
        spec = super().updated(changed)
        spec.guesses, spec.undecided = self.guesses, self.undecided
        return ResolvedSpec(spec, self._given, self._evidence)

    def has_seen(self, keys: Iterable[str]) -> bool:
        return self._seen.issuperset(keys)

    def new_traits(self, example: Example) -> frozenset[Trait]:
        """What a record shows that could change the spec."""
        if not (has_boxes(self) or example.sequences) and self._seen >= example.features.keys():
            return frozenset()
        (count,) = box_counts([example], self)
        return frozenset(filter(self._is_new, _traits(example, count)))

    def new_traits_in(self, block: "RecordBlock") -> dict[Trait, int]:
        """The same for many records, with the first row that shows each."""
        flat = self.key("boxes")
        boxes = block.column(flat or self.key("xmin") or "").counts // (4 if flat else 1)
        several, found = boxes > 1, dict[Trait, int]()
        for row, lists in block.sequences.items():
            for key in (key for key, steps in lists.items() if steps and key not in self._seen):
                found.setdefault((key, None), row)
        for key in block.keys if several.any() else set(block.keys) - self._seen:
            column = block.column(key)
            fits = column.counts == boxes
            for fit, rows in ((None, ~several), (True, several & fits), (False, several & ~fits)):
                if self._is_new((key, fit)) and (shows := rows & (column.sizes > 0)).any():
                    found[key, fit] = int(shows.argmax())
        return found

    def extended_by(self, block: "RecordBlock") -> "ResolvedSpec":
        rows = sorted(set(self.new_traits_in(block).values()))[:_MOST_LATE_RECORDS]
        examples = list(filter(None, map(block.example, rows)))
        return self.extended(examples) if examples else self

    def _is_new(self, trait: Trait) -> bool:
        key, fits = trait
        is_telling = key not in self._seen or (fits is not None and not lists_objects(self[key]))
        return is_telling and trait not in self._evidence.traits

    def for_record(self, example: Example) -> "ResolvedSpec":
        if not (traits := self.new_traits(example)):
            return self
        if not (spec := self._extensions.get(traits)):
            spec = self.extended([example])
            if len(self._extensions) < _MOST_EXTENSIONS:
                self._extensions[traits] = spec
        return spec

    def extended(self, examples: Sequence[Example]) -> "ResolvedSpec":
        """Settle the keys that these records are the first to fill."""
        (declared, overrides, opens_images), guesses = self._given, list(self.guesses)
        lists = {key for one in examples for key in one.sequences or ()}
        keys = sorted(lists.union(*(one.features for one in examples)) - self._seen)
        lists -= {key for one in examples for key in one.features}
        tensors = {k: v for k, v in roles.tensor_dtypes(examples).items() if not self[k].layout}
        spec = RecordSpec(self.specs.values(), self.class_names).updated(
            replace(self[key], in_sequence=key in lists, tensor_dtype=tensors.get(key))
            for key in keys
        )

        if declared.tfds:
            spec = spec.updated(tfdsfeatures.of_unknown_types(declared.tfds, keys))
        if not declared.has_roles:
            spec = roles.with_guessed_roles(
                spec, tfdsfeatures.open_to_guesses(examples, spec), keys
            )
            steps = [step for one in examples for step in one.steps(lists)[:_STEPS_SAMPLED]]
            spec = spec.updated(_boxes_of_steps(spec.steps, steps, keys))
        kinds = {**declared.kinds, **(stated := parse_kinds(overrides.kinds))}
        spec = spec.updated(
            _with_kind(spec[key], kinds[key], "option" if key in stated else "manifest")
            for key in kinds.keys() & keys
        )
        for role, key in overrides.keys_by_role.items():
            spec = _with_role(spec, role, key) if key in keys else spec
        spec = roles.without_partial_boxes(spec)

        undecided = self.undecided
        if opens_images:
            from tfrec_cli.meaning.pictures import with_pictures

            spec = with_pictures(spec, examples, keys, overrides, is_described=declared.has_roles)
            guesses, undecided = [*guesses, *spec.guesses], [*undecided, *spec.undecided]
            spec = spec.updated(doubtful_features(spec, examples, keys))
        spec = spec.updated(stated_coordinates(spec, examples, kinds))

        evidence = self._with_evidence_of(examples, spec)
        if has_boxes(spec):
            guessed = {k: v for k, v in evidence.lengths.items() if not spec[k].type}
            spec = spec.updated(lists_of_objects(spec, examples, guessed))
        label = spec.key("label") or ""
        is_new = label in keys and not spec[label].tensor_dtype
        if is_new and (dtype := roles.packed_dtype([one.values(label) for one in examples])):
            spec = spec.updated([replace(spec[label], dtype=dtype)])
            guesses.append(f'"{label}" is read as the raw bytes of {dtype} values.')
        spec.guesses, spec.undecided = guesses, undecided
        return ResolvedSpec(spec, self._given, evidence)

    def _with_evidence_of(self, examples: Sequence[Example], spec: RecordSpec) -> _Evidence:
        (traits, earlier, lengths), counts = self._evidence, box_counts(examples, spec)
        pairs = list(zip(examples, counts, strict=True))
        if has_boxes(spec):
            absent = Counter({(0, count): records for count, records in earlier.items()})
            boxless = Counter({(1, 0): sum(earlier.values())})  # lengths count only with boxes
            before = {key: lengths.get(key, boxless) for key in (*self._seen, *lengths)}
            lengths = {key: before.get(key, absent) + _lengths(key, pairs) for key in spec.specs}
        traits = traits.union(*(_traits(*pair) for pair in pairs))
        return _Evidence(traits, Counter(earlier) + Counter(counts), lengths)


def resolve(
    examples: Sequence[Example],
    declared: Declared,
    overrides: Overrides,
    *,
    opens_images: bool = True,
) -> ResolvedSpec:
    """Without `opens_images`, it is quicker, and finds no pictures and no doubts."""
    values.at_least("--max-pixels", overrides.max_pixels, 1)
    spec = RecordSpec(
        replace(keynames.with_hints(one), basis="manifest") for one in declared.features.values()
    )
    if declared.tfds:
        guesses = list(tfdsfeatures.unknown_types(declared.tfds))
        spec = RecordSpec(tfdsfeatures.declared_specs(declared.tfds), guesses=guesses)
    # The stored names are those of the label that is found without an option.
    if overrides.label_key is None or overrides.label_key == _usual_label(spec, declared, examples):
        spec.class_names = {number: name for name, number in declared.classes.items()}
    elif declared.tfds:
        spec.class_names = declared.tfds.class_names(overrides.label_key)
    given = _Given(declared, overrides, opens_images)
    return ResolvedSpec(spec, given, _Evidence()).extended(examples)


def _usual_label(spec: RecordSpec, declared: Declared, examples: Sequence[Example]) -> str | None:
    if declared.has_roles or declared.tfds:
        return spec.key("label")
    return {role: key for key, role in roles.guess_roles(examples).items()}.get("label")


def resolve_dataset(
    dataset: ShardSet,
    overrides: Overrides,
    *,
    opens_images: bool = True,
    until: Callable[[RecordSpec], object] = lambda _: True,
    examples: Sequence[Example] = (),
) -> ResolvedSpec:
    """Resolve the first records, and read on for the keys that options name or `until` asks."""
    examples, declared = examples or first_examples(dataset), Declared.of(dataset)
    spec = resolve(examples, declared, overrides, opens_images=opens_images)
    named = {f"--{role}-key": [key] for role, key in overrides.keys_by_role.items()}
    named["--kind"] = list(parse_kinds(overrides.kinds))

    def is_enough() -> bool:
        has_named = all(key in spec.specs for keys in named.values() for key in keys)
        return bool(declared.features or (has_named and until(spec)))

    later = with_new_keys(dataset, examples)
    while not is_enough() and (example := next(later, None)):
        spec = spec.extended([example])
    for flag, keys in named.items():
        refuse_unknown_keys(flag, keys, spec.specs)
    return spec


def refuse_unknown_keys(flag: str, named: Iterable[str], keys: Collection[str]) -> None:
    for key in named:
        if key not in keys:
            raise TfrecError(f'{flag}: no feature "{key}" {found_keys(key, keys)}')


def _traits(example: Example, boxes: int) -> set[Trait]:
    filled = example.filled_keys()
    traits: set[Trait] = {
        (k, len(example.values(k)) == boxes if boxes > 1 else None) for k in filled
    }
    return traits | {(key, None) for key, steps in (example.sequences or {}).items() if steps}


def _lengths(key: str, pairs: Iterable[tuple[Example, int]]) -> Lengths:
    return Counter((len(example.values(key)), boxes) for example, boxes in pairs)


def _boxes_of_steps(
    spec: RecordSpec, steps: Sequence[Example], keys: Collection[str]
) -> Iterable[FeatureSpec]:
    """The feature lists that hold each frame's boxes, and those that go with them."""
    found = roles.guess_roles(steps)
    corners = {key: role for key, role in found.items() if role in CORNERS and key in keys}
    if len(corners) < len(CORNERS) or has_boxes(spec):
        return ()
    spec = spec.updated(
        replace(spec[key], role=role, basis="name") for key, role in corners.items()
    )
    pairs = list(zip(steps, box_counts(steps, spec), strict=True))
    spec = spec.updated(lists_of_objects(spec, steps, {k: _lengths(k, pairs) for k in spec.specs}))
    return (replace(one, in_sequence=True) for one in spec.specs.values())


def _with_kind(spec: FeatureSpec, stated: str, basis: str) -> FeatureSpec:
    """A role stays where it agrees with the kind."""
    kind = stated.partition(":")[0]
    own = replace(spec, kind=kind, basis=basis, doubt=None)
    if kind in PICTURES:
        keeps_role = kind == "mask" and spec.role in ("mask", "object_mask")
        return own if keeps_role else replace(own, role="image", per_object=False)
    if kind != "value" and spec.has_meaning and lists_objects(spec):
        return own
    role = spec.role if spec.role in _UNTOUCHED_ROLES else None
    if kind == "objects":
        role = role if role == COLUMN else None
        return replace(own, role=role, per_object=True, is_list=True)
    return replace(own, role=role, per_object=spec.per_object and kind in AXES, hints=Hint(0))


def _with_role(spec: RecordSpec, role: str, key: str) -> RecordSpec:
    """Give a role to one key alone."""
    others = [one for one in spec.with_role(role) if not (one.kind or one.image or one.key == key)]
    if role == "label" and key != spec.key(role):  # the names are another label's
        others += spec.with_role("label_name")
    own = replace(spec[key], role=role, basis="option", kind=None)
    return spec.updated([*(replace(one, role=None, storage=None) for one in others), own])

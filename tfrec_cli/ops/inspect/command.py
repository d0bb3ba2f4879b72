"""`inspect`: saying what is in a dataset, and how to parse it."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import chain, islice
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Finding, Listener, no_records
from tfrec_cli.core.errors import Damage, TfrecError, UsageError
from tfrec_cli.core.text import size_text
from tfrec_cli.dataset.classfiles import refuse_mixed_classes
from tfrec_cli.dataset.features import feature_as_json
from tfrec_cli.dataset.finder import DatasetOptions, ShardSet, open_dataset
from tfrec_cli.dataset.reports import refuse_name_of_shard, refuse_to_replace_input
from tfrec_cli.dataset.shard import STDIN
from tfrec_cli.features import FEATURE_KINDS, feature_kind
from tfrec_cli.features.boxes import lists_objects
from tfrec_cli.features.jsonvalues import json_record, json_value
from tfrec_cli.features.profile import FeatureProfile
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.features.steps import streams_in
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.meaning.resolve import resolve_dataset
from tfrec_cli.ops.checks.findings import check_whole_dataset
from tfrec_cli.ops.checks.record import ContentCheck
from tfrec_cli.ops.inspect import tfcode, torchcode
from tfrec_cli.ops.inspect.balance import class_weights, mask_pixels
from tfrec_cli.ops.inspect.channels import ChannelStats
from tfrec_cli.ops.inspect.code import decodings
from tfrec_cli.ops.inspect.script import command_text, history_script
from tfrec_cli.ops.inspect.stats import EVERY_RECORD, DatasetStats, collect_stats
from tfrec_cli.records.example import Feature
from tfrec_cli.records.parse import parse

_COMMONEST_SIZES = 5


@dataclass(frozen=True)
class InspectOptions(DatasetOptions, Overrides):
    """The options of `inspect`."""

    head: int = field(default=0, kw_only=True)
    limit: int | None = field(default=None, kw_only=True)
    code: str | None = field(default=None, kw_only=True)
    html: values.Path | None = field(default=None, kw_only=True)
    model: values.Path | None = field(default=None, kw_only=True)
    history: bool = field(default=False, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class InspectResult:
    """What `inspect` found. docs/output.md lists the fields."""

    name: str
    files: int
    bytes: int
    compression: str
    records: int
    records_source: str  # "counted", "manifest" or "estimated"
    splits: dict[str, int]
    examined: int  # the figures below are of these records
    sampled: bool
    payload: str
    payload_bytes: list[int]  # the least and the most
    unparsed: int
    features: dict[str, dict[str, Any]]
    feature_lists: dict[str, dict[str, Any]]
    images: dict[str, Any] | None
    episodes: dict[str, Any] | None
    classes: dict[str, int]
    class_weights: dict[str, float] | None
    mask_pixels: dict[str, int]
    explanations: list[str]
    findings: list[Finding]
    head: list[dict[str, Any]]
    code: str | None
    history: list[dict[str, Any]]
    script: str | None
    notes: list[str]


def run(options: InspectOptions, listener: Listener, *, decodes: bool = True) -> InspectResult:
    """Without `decodes`, only a page has the channels' figures, which take time."""
    values.at_least("--limit", options.limit, 1)
    values.at_least("--head", options.head, 0)
    language = options.code and values.choice("--code", options.code)
    page = values.path(options.html) if options.html else None
    if page:
        refuse_name_of_shard("--html", "page", page)
    if language and STDIN in values.paths(options.dataset):
        raise UsageError("--code writes a reader of files, so it needs their names and not -")
    if options.history and language:
        raise UsageError("--history and --code would share standard output; give one of them")

    model = None
    if options.model:
        if not page:
            raise UsageError("--model would have no effect without --html; see verify --model")
        from tfrec_cli.ops.model.files import find_model

        model = find_model(values.path(options.model), listener)

    with open_dataset(options, listener) as dataset:
        script = _script(dataset) if options.history else None
        # A script needs no record, but the figures beside it in Python and JSON do.
        limit = options.limit or (1 if script and not (decodes or page) else None)
        limit = limit or (EVERY_RECORD if model else None)
        if language:
            refuse_mixed_classes(dataset)
        if page:
            refuse_to_replace_input("--html", "page", page, dataset)
        spec = resolve_dataset(dataset, options)
        check = ContentCheck.of(dataset, spec, options.max_pixels)
        check = check._replace(opens_records=True, lint=True, lists_subjects=bool(model))
        channels = ChannelStats(measures_all=bool(options.limit)) if decodes or page else None
        collected = collect_stats(dataset, spec, limit, listener, check if page else None, channels)
        if not any(collected.records.values()) and not collected.findings.counts:
            collected.findings.add(no_records(dataset.name))
        code = _reader_code(language, dataset, collected, options) if language else None
        if code:
            for note in _mixtures(collected):
                listener.note(note)
        head = _head(dataset, spec, options.head)
        result = _summary(dataset, collected, head, code, script, listener)
        if page:
            collected.findings.extend(dataset.findings)
            check_whole_dataset(check, collected.contents, collected.findings, listener, model)
            _write_page(page, result, collected)
    return result


def _script(dataset: ShardSet) -> str:
    if not (dataset.is_listed and all(manifest.history for manifest in dataset.manifests)):
        raise TfrecError(
            f"{dataset.name} has no history: another tool made it, or tfrec 1.1 or earlier"
        )
    return history_script(dataset.history)


def _reader_code(
    language: str, dataset: ShardSet, collected: DatasetStats, overrides: Overrides
) -> str:
    if not collected.payload_sizes:
        raise TfrecError(str(next(collected.findings.listed())))
    for image in collected.spec.images:
        if image.dtype_key:
            raise TfrecError(
                f'"{image.key}" has raw pixels of several dtypes, and a reader gives one; '
                "convert it with --dtype"
            )
    if language == "tf":
        return tfcode.reader_code(dataset, collected)
    return torchcode.reader_code(dataset, collected, overrides)


def _mixtures(collected: DatasetStats) -> Iterator[str]:
    """What the printed reader treats alike, although it differs."""
    for decoding in decodings(collected):
        if decoding.mixes_depths and not decoding.is_mask:
            key, dtype = decoding.feature.key, decoding.decoded_dtype
            yield f'"{key}" mixes 8 and 16 bits, and the reader scales all to {dtype}'


def _write_page(path: str, result: InspectResult, collected: DatasetStats) -> None:
    from tfrec_cli.ops.inspect.page import render_page

    page = render_page(result, collected)
    with storage.store_for(path).create(path) as file:
        file.write(page)


def _head(dataset: ShardSet, spec: RecordSpec, count: int) -> list[dict[str, Any]]:
    records = []
    payloads = chain.from_iterable(shard.payloads() for shard in dataset.shards)
    with contextlib.suppress(Damage):  # it is among the findings
        for _, payload in islice(payloads, count):
            records.append(json_record(parse(payload), payload, spec, brief=True))
    return records


def _summary(
    dataset: ShardSet,
    collected: DatasetStats,
    head: list[dict[str, Any]],
    code: str | None,
    script: str | None,
    listener: Listener,
) -> InspectResult:
    stats, spec, splits = collected.payloads, collected.spec, Counter[str]()
    for shard, records in collected.records.items():
        splits[shard.split] += records
    classes = Counter[str]()
    for counts in collected.classes.values():
        classes.update(counts)
    total = sum(one.size for one in chain(stats.features.values(), stats.sequences.values()))
    meant = (one for one in spec.specs.values() if one.has_meaning)
    roles = {
        one.key: feature_as_json(one)["role"]
        for one in meant
        if one.image or one.role == "file" or one.key == spec.key(str(one.role))
    }

    def described(table: dict[str, FeatureProfile]) -> dict[str, dict[str, Any]]:
        return {
            key: {
                "type": one.kind or "bytes",
                "types": sorted(one.kinds),
                **_declared_form(spec[key]),
                "length": [min(one.shortest, one.longest), one.longest],
                "presence": one.present / stats.parsed,
                "share": one.size / max(total, 1),
                "role": roles.get(key),
                **_kind_of(spec[key]),
                "first": json_value(Feature(one.kind, one.first), spec[key], brief=True),
            }
            for key, one in sorted(table.items())
            if stats.payload != "other"
        }

    compressions = set(collected.compressions.values())
    sizes = collected.payload_sizes
    return InspectResult(
        name=dataset.name,
        files=len(dataset.shards),
        bytes=dataset.size,
        compression=min(compressions) if len(compressions) == 1 else "mixed",
        records=splits.total(),
        records_source=collected.records_source,
        splits={split: splits[split] for split in sorted(splits, key=_split_rank)},
        examined=collected.examined,
        sampled=collected.is_sample,
        payload=stats.payload,
        payload_bytes=[min(sizes, default=0), max(sizes, default=0)],
        unparsed=stats.others,
        features=described(stats.features),
        feature_lists=described(stats.sequences),
        images=_images(collected),
        episodes=collected.episodes.summary(collected.examined) if streams_in(spec) else None,
        classes=dict(classes.most_common()),
        class_weights=class_weights(collected, listener) if collected.channels else None,
        mask_pixels=mask_pixels(collected),
        explanations=spec.explanations(),
        findings=list(collected.findings.listed()),
        head=head,
        code=code,
        history=[
            asdict(step) | {"line": command_text(["tfrec", *step.words])}
            for step in dataset.history
        ],
        script=script,
        notes=listener.notes,
    )


def _declared_form(spec: FeatureSpec) -> dict[str, Any]:
    """The shape begins with the sequences that the tensor lies in."""
    if not ((layout := spec.layout) and layout.dtype and layout.key == spec.key):
        return {"dtype": None, "shape": None}
    return {"dtype": layout.dtype, "shape": [*(one.length for one in layout.levels), *layout.shape]}


def _kind_of(spec: FeatureSpec) -> dict[str, str | None]:
    """How a transform treats a feature, and what has decided that."""
    if spec.doubt:
        return {"kind": "unknown", "kind_from": f"it {spec.doubt.cause}"}
    kind = spec.kind or (
        spec.role if spec.storage else "objects" if lists_objects(spec) else "value"
    )
    shown = (feature_kind(name).shown_as.get(spec.role or "") for name in FEATURE_KINDS)
    return {"kind": next(filter(None, shown), kind), "kind_from": spec.basis}


def _split_rank(split: str) -> int:
    """Training first and test last, as people list them."""
    return {"train": 0, "test": 2}.get(split, 1)


def _images(collected: DatasetStats) -> dict[str, Any] | None:
    spec, sizes = collected.spec, collected.sizes
    if not spec.images:
        return None
    widths, heights, channels = zip(*sizes, strict=True) if sizes else ((0,), (0,), ())
    return {
        "key": spec.images[0].key,
        "other_keys": [image.key for image in spec.images[1:]],
        "mask_key": spec.masks[0].key if spec.masks else None,
        "guessed": spec.images[0].guessed,
        "formats": dict(collected.formats.most_common()),
        "width": [min(widths), max(widths)],
        "height": [min(heights), max(heights)],
        "channels": sorted(set(channels)),
        "sizes": {size_text(size): n for size, n in sizes.most_common(_COMMONEST_SIZES)},
        **(collected.channels.summary() if collected.channels else {}),
    }

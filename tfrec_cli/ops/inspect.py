"""What is in a dataset, and how to parse it."""

import contextlib
import os
from collections import Counter
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from tfrec_cli import storage, values
from tfrec_cli.dataset.find import Dataset, DatasetOptions, open_dataset
from tfrec_cli.dataset.findings import Finding, finding
from tfrec_cli.errors import Damage, TfrecError
from tfrec_cli.listener import Listener
from tfrec_cli.ops.audit.records import Audit
from tfrec_cli.ops.audit.whole import judge_whole
from tfrec_cli.ops.firstlook import view_of
from tfrec_cli.ops.inspection.gather import Gathered, gather
from tfrec_cli.ops.jsonrecord import json_record, json_value
from tfrec_cli.records.example import Feature, parse
from tfrec_cli.schemas.overrides import Overrides
from tfrec_cli.schemas.stats import FeatureStats

_THUMBNAILS = 48
_COMMONEST_SIZES = 5


@dataclass(frozen=True)
class InspectOptions(DatasetOptions, Overrides):
    head: int = field(default=0, kw_only=True)
    limit: int | None = field(default=None, kw_only=True)
    code: str | None = field(default=None, kw_only=True)
    html: values.Path | None = field(default=None, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class Inspected:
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
    classes: dict[str, int]
    explanations: list[str]
    findings: list[Finding]
    head: list[dict[str, Any]]
    code: str | None
    notes: list[str]


def run(options: InspectOptions, listener: Listener) -> Inspected:
    values.at_least("--limit", options.limit, 1)
    values.at_least("--head", options.head, 0)
    language = options.code and values.choice("--code", options.code, ("tf", "torch"))
    with open_dataset(options, listener) as dataset:
        view = view_of(dataset, options)
        audit = (
            Audit(dataset.name, view, dataset.features, None, values.MAX_PIXELS)
            if options.html
            else None
        )
        gathered = gather(
            dataset, view, options.limit, listener, audit, _THUMBNAILS if audit else 0
        )
        if not any(gathered.records.values()) and not gathered.findings.summarised():
            gathered.findings.add(
                finding(
                    "no-records",
                    dataset.name,
                    "there are no records; did the step that writes them fail?",
                )
            )
        code = None
        if language:
            if not gathered.examined:
                raise TfrecError(str(gathered.findings.summarised()[0]))
            from tfrec_cli.ops.inspection.readers import reader_code

            code = reader_code(language, dataset, gathered)
        result = _summary(dataset, gathered, _head(dataset, options.head), code, listener)
        if audit and options.html:
            from tfrec_cli.ops.inspection.page import render_page

            for found in dataset.findings:
                gathered.findings.add(found)
            judge_whole(audit, gathered.audits, gathered.findings)
            path = os.fspath(options.html)
            with storage.store_for(path).create(path) as page:
                page.write(render_page(result, gathered))
    return result


def _head(dataset: Dataset, count: int) -> list[dict[str, Any]]:
    records = []
    with contextlib.suppress(Damage):  # it is among the findings
        for _, payload in islice(
            chain.from_iterable(shard.payloads() for shard in dataset.shards), count
        ):
            records.append(json_record(parse(payload), payload, brief=True))
    return records


def _summary(
    dataset: Dataset,
    gathered: Gathered,
    head: list[dict[str, Any]],
    code: str | None,
    listener: Listener,
) -> Inspected:
    stats, view, splits = gathered.stats, gathered.view, Counter[str]()
    for shard, records in gathered.records.items():
        splits[shard.split] += records
    total = sum(one.size for one in chain(stats.features.values(), stats.sequences.values()))
    roles = {key: role for role, key in view.roles.items() if role not in ("column", "constant")}

    def described(table: dict[str, FeatureStats]) -> dict[str, dict[str, Any]]:
        return {
            key: {
                "type": one.kind or "bytes",
                "types": sorted(one.kinds),
                "length": [min(one.shortest, one.longest), one.longest],
                "presence": one.present / stats.parsed,
                "share": one.size / max(total, 1),
                "role": roles.get(key),
                "first": json_value(key, Feature(one.kind, one.first or []), brief=True),
            }
            for key, one in sorted(table.items())
            if stats.payload != "other"
        }

    compressions = set(gathered.compressions.values())
    sizes = gathered.payload_sizes
    return Inspected(
        name=dataset.name,
        files=len(dataset.shards),
        bytes=dataset.size,
        compression=min(compressions) if len(compressions) == 1 else "mixed",
        records=splits.total(),
        records_source=gathered.records_source,
        splits=dict(splits),
        examined=gathered.examined,
        sampled=gathered.examined < splits.total(),
        payload=stats.payload,
        payload_bytes=[min(sizes, default=0), max(sizes, default=0)],
        unparsed=stats.others,
        features=described(stats.features),
        feature_lists=described(stats.sequences),
        images=_images(gathered),
        classes=dict(sum(gathered.classes.values(), Counter()).most_common()),
        explanations=view.explanations(),
        findings=gathered.findings.summarised(),
        head=head,
        code=code,
        notes=listener.notes,
    )


def _images(gathered: Gathered) -> dict[str, Any] | None:
    view, sizes = gathered.view, gathered.sizes
    if not view.images:
        return None
    widths, heights, channels = zip(*sizes, strict=True) if sizes else ((0,), (0,), ())
    return {
        "key": view.images[0].key,
        "other_keys": [image.key for image in view.images[1:]],
        "mask_key": view.mask.key if view.mask else None,
        "guessed": view.images[0].guessed,
        "formats": dict(gathered.formats.most_common()),
        "width": [min(widths), max(widths)],
        "height": [min(heights), max(heights)],
        "channels": sorted(set(channels)),
        "sizes": {"x".join(map(str, size)): n for size, n in sizes.most_common(_COMMONEST_SIZES)},
    }

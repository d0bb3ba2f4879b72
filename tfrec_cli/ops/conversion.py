"""Planning a conversion: the schema, the classes, the order of samples, and the size of shards."""

import os
from array import array
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

from tfrec_cli import values
from tfrec_cli.dataset.labelfiles import read_classes
from tfrec_cli.dataset.manifest import Manifest
from tfrec_cli.errors import SampleError, TfrecError, UsageError
from tfrec_cli.extras import require
from tfrec_cli.images.recipe import ImageOptions, Recipe, Stored, make_recipe
from tfrec_cli.listener import Listener
from tfrec_cli.pipeline import order
from tfrec_cli.pipeline.executor import Executor, Lost, try_all
from tfrec_cli.pipeline.output import Output
from tfrec_cli.pipeline.plan import ShardPlan, plan_shards
from tfrec_cli.pipeline.samplework import Encoder, SampleFeed
from tfrec_cli.pipeline.tasks import try_work
from tfrec_cli.sample import Sample
from tfrec_cli.schemas.layout import SCHEMAS, ColumnKey, Layout
from tfrec_cli.schemas.schema import Item
from tfrec_cli.sources.catalog import Catalog, SampleList
from tfrec_cli.sources.classes import ClassMap, make_class_map
from tfrec_cli.sources.source import SourceOptions
from tfrec_cli.text import human_size, some_of, suggestion

if TYPE_CHECKING:
    from tfrec_cli.sources.arrayrows import ArrayRows

_FEATURE_BYTES = 200  # beside the image, in a usual record
_TRIED_AT_LEAST, _TRIED_AT_MOST = 4, 32
_GROWTH_WORTH_A_NOTE = 2


@dataclass(frozen=True, kw_only=True)
class SamplingOptions:
    shuffle: bool = True
    limit: int | None = None
    max_record_size: str | int = values.MAX_RECORD_SIZE


class Conversion(NamedTuple):
    feeds: list[SampleFeed]
    draft: Manifest

    def plan_shards(
        self, output: Output, executor: Executor, listener: Listener
    ) -> tuple[list[ShardPlan], int]:
        """The shards, and about how many bytes they will hold before compression."""
        shards, total, source_total = [], 0, 0
        for feed in self.feeds:
            source = sum(feed.source_sizes())
            fixed, growth = _size_model(feed, executor)
            size = round(fixed * len(feed) + growth * source)
            feed.record_bytes = max(size, source) // len(feed)
            count = output.shard_count(size)
            running = None
            if growth and count > 1 and not output.shards:
                running = array(
                    "d", accumulate(fixed + growth * one for one in feed.source_sizes())
                )
            shards += plan_shards(feed, count, running)
            total, source_total = total + size, source_total + source
        is_raw = self.feeds[0].encoder.recipe.encoding == "raw"
        if (
            is_raw
            and isinstance(self.feeds[0].pool, SampleList)
            and total > _GROWTH_WORTH_A_NOTE * source_total
        ):
            listener.note(
                f"raw pixels will take about {human_size(total)}, "
                f"{total / max(source_total, 1):.0f} times "
                f"the {human_size(source_total)} of the source; "
                "--resize or --encoding keep takes less"
            )
        return shards, total


def _size_model(feed: SampleFeed, executor: Executor) -> tuple[float, float]:
    """A record's size as fixed bytes plus a multiple of its source's, from a fixed sample."""
    recipe, pool = feed.encoder.recipe, feed.pool
    from_files = isinstance(pool, SampleList) and pool.sizes[0] > 1
    if from_files and recipe.encoding == "keep" and not recipe.steps:
        return _FEATURE_BYTES, 1
    count = min(max(len(feed) // 100, _TRIED_AT_LEAST), _TRIED_AT_MOST, len(feed))
    positions = [len(feed) * number // count for number in range(count)]
    sizes = {}
    outcomes = try_all(executor, try_work, [feed.work(p, p + 1) for p in positions])
    for position, outcome in zip(positions, outcomes, strict=True):
        if not isinstance(outcome, Lost) and outcome[0]:
            sizes[position] = outcome[1]
    if not sizes:
        return _FEATURE_BYTES, 1
    if not from_files or any(
        step.name in ("resize", "crop-or-pad", "random-crop") for step in recipe.steps
    ):
        return sum(sizes.values()) / len(sizes), 0
    return 0, sum(sizes.values()) / sum(
        pool.sizes[feed.entries[p] // feed.encoder.copies] for p in sizes
    )


def plan_conversion(
    source: SourceOptions,
    image: ImageOptions,
    sampling: SamplingOptions,
    layout: Layout,
    kind: str,
    catalog: Catalog,
    output: Output,
    seed: int,
    listener: Listener,
) -> Conversion:
    values.at_least("--limit", sampling.limit, 1)
    if not catalog.splits:
        rejected = [str(problem) for problem in catalog.problems[:200]]
        advice = (
            "; --images DIR says where the files are"
            if any(p.code == "missing-file" for p in catalog.problems)
            else ""
        )
        raise TfrecError(f"the source, read as {kind}, gives no samples{advice}", rejected)
    name = _choose_schema(source.schema, catalog, listener)
    recipe = _fit_recipe(image, source, name, catalog, from_arrays=kind == "arrays")
    fixed = (
        read_classes(os.fspath(source.classes), source.text_encoding) if source.classes else None
    )
    class_map = make_class_map(catalog, fixed, SCHEMAS[name].first_label)
    _reject_unknown_labels(catalog, class_map)
    layout = layout._replace(schema=name)
    model = _model_item(catalog, recipe, class_map)
    layout = layout._replace(columns=_column_keys(catalog, SCHEMAS[name].build(model), listener))

    max_record_size = values.byte_size("--max-record-size", sampling.max_record_size)
    feeds = []
    for split, (pool, members) in _split_members(catalog, output, seed, listener).items():
        augmented = not values.is_held_out(split)
        if not augmented and any(step.is_random for step in recipe.steps):
            listener.note(f"random transforms and --copies leave {split} alone")
        copies = image.copies if augmented else 1
        chance = order.chance_for(seed, split) if sampling.shuffle else None
        own_recipe = recipe if augmented else recipe.for_held_out_data()
        encoder = Encoder(own_recipe, layout, class_map, seed, copies, max_record_size)
        feeds.append(
            SampleFeed(split, pool, order.arrange(members, chance, sampling.limit, copies), encoder)
        )
    if not feeds:
        raise TfrecError(
            "no sample has a label that --classes knows", list(map(str, catalog.problems[:10]))
        )
    features = _describe_features(layout, model, catalog, recipe)
    draft = Manifest(
        compression=output.compression, schema=name, classes=class_map.classes, features=features
    )
    return Conversion(feeds, draft)


def _choose_schema(given: str | None, catalog: Catalog, listener: Listener) -> str:
    name = values.choice(
        "--schema", given or ("detection" if catalog.has_boxes else "simple"), values.SCHEMAS
    )
    present = {"images": catalog.has_images, "boxes": catalog.has_boxes, "masks": catalog.masked}
    for needed in () if name == "simple" else ("images", SCHEMAS[name].needs):
        if needed and not present[needed]:
            raise UsageError(f"--schema {name} needs {needed}, and the source has none")
    if catalog.has_boxes and name != "detection":
        listener.note(f"--schema {name} has no place for boxes, so they are left out")
    return name


def _fit_recipe(
    image: ImageOptions, source: SourceOptions, name: str, catalog: Catalog, *, from_arrays: bool
) -> Recipe:
    schema = SCHEMAS[name]
    recipe = make_recipe(
        image, from_arrays=from_arrays and (schema.allows_raw or bool(image.encoding))
    )
    if recipe.encoding not in ("keep", *schema.formats, *["raw"] * schema.allows_raw):
        raise UsageError(
            f"--schema {name} holds {' or '.join(schema.formats)}, not --encoding {recipe.encoding}"
        )
    if source.instance_masks:
        if name != "detection":
            raise UsageError("--instance-masks needs boxes and --schema detection")
        require("pycocotools.mask", "coco", "--instance-masks")
    return recipe._replace(
        formats=schema.formats,
        box_format=catalog.box_format,
        relative_boxes=catalog.relative_boxes,
        instance_masks=source.instance_masks,
    )


def _reject_unknown_labels(catalog: Catalog, class_map: ClassMap) -> None:
    faults = {}
    for label in catalog.labels.keys() - class_map.labels.keys():
        name = catalog.names.get(label, str(label)) if isinstance(label, int) else label
        near = suggestion(name, class_map.classes) or f" ({some_of(class_map.classes)})"
        faults[label] = f'the label "{name}" is not in --classes{near}'
    for split, pool in list(catalog.splits.items()) if faults else ():
        if not isinstance(pool, SampleList):
            raise TfrecError(f"{pool.name}: {min(faults.values())}")
        catalog.splits[split] = known = SampleList()
        for index, code in enumerate(pool.label_codes):
            sample = Sample.unpack(pool.take([index])[0])
            labels = (sample.label, *(box.label for box in sample.boxes))
            if fault := next((faults[label] for label in labels if label in faults), None):
                catalog.reject(
                    SampleError(fault, "unknown-label"),
                    sample.image.path if sample.image else "",
                    sample.origin,
                )
            else:
                known.append(sample, code)


def _model_item(catalog: Catalog, recipe: Recipe, class_map: ClassMap) -> Item:
    """An item with every part that any sample has, from which the keys can be told in advance."""
    dtype = "uint8" if recipe.encoding == "raw" else None
    masked = (b"", dtype) if catalog.masked else (None, None)
    return Item(
        filename="name" if catalog.has_filenames else "",
        picture=Stored(b"", "jpeg", 1, 1, 1, dtype, *masked) if catalog.has_images else None,
        label=0 if catalog.labelled else None,
        label_name="name" if catalog.labelled and class_map.has_names else None,
        with_instances=recipe.instance_masks,
    )


def _column_keys(
    catalog: Catalog, taken: Mapping[str, object], listener: Listener
) -> dict[str, ColumnKey]:
    keys = {}
    for name, column in catalog.columns.items():
        key = f"table/{name}" if name in taken else name
        if key != name:
            listener.note(f'the column "{name}" is stored as "{key}", as the schema has that key')
        keys[name] = ColumnKey(key, column.kind if column.filled else "bytes", column.is_list)
    return keys


def _describe_features(
    layout: Layout, model: Item, catalog: Catalog, recipe: Recipe
) -> dict[str, dict[str, Any]]:
    features = layout.describe(model)
    counts = {
        **dict.fromkeys(("label", "label_name", "synset"), catalog.labelled),
        **dict.fromkeys(("mask", "mask_dtype", "mask_format"), catalog.masked),
    }
    filled = {}
    for name, (key, kind, _) in layout.columns.items():
        column = catalog.columns[name]
        filled[layout.renames.get(key, key)] = column.seen if kind == "bytes" else column.filled
    for key, spec in features.items():
        if spec["role"] in ("image", "mask"):
            spec["encoding"] = "raw" if recipe.encoding == "raw" else "png"
        if filled.get(key, counts.get(spec["role"], catalog.added)) < catalog.added:
            spec["optional"] = True
    return features


def _split_members(
    catalog: Catalog, output: Output, seed: int, listener: Listener
) -> "dict[str, tuple[SampleList | ArrayRows, array[int]]]":
    divided = output.split_to_divide(catalog.splits, listener)
    found: dict[str, tuple[SampleList | ArrayRows, array[int]]] = {}
    for split, pool in catalog.splits.items():
        if split == divided:
            dealt = order.divide(pool.label_codes, output.shares, seed)
            found |= {name: (pool, members) for name, members in dealt.items()}
        else:
            found[split] = pool, array("q", range(len(pool)))
    if empty := [split for split, (_, members) in found.items() if not members]:
        listener.note(f"no samples are left for {some_of(empty)}")
    usual = {name: rank for rank, name in enumerate(values.USUAL_SPLITS)}
    ordered = sorted(found, key=lambda split: usual.get(split, len(usual)))
    return {split: found[split] for split in ordered if split not in empty}

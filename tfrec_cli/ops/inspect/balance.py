"""How unequal the classes are: their pixels in masks, and weights that even them out in a loss."""

from collections import Counter

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.values import is_held_out
from tfrec_cli.features.image.maskchecks import mask_class_name, names_mask_classes
from tfrec_cli.features.label import IGNORED_CLASS, UNLABELLED_ID
from tfrec_cli.ops.checks.marks import MOST_MASK_CLASSES
from tfrec_cli.ops.inspect.stats import DatasetStats
from tfrec_cli.sources.classes import whole_number


def mask_pixels(collected: DatasetStats) -> dict[str, int]:
    pixels = _pixels_in(collected, list(collected.mask_pixels))
    return {mask_class_name(value, collected.spec): pixels[value] for value in sorted(pixels)}


def class_weights(collected: DatasetStats, listener: Listener) -> dict[str, float] | None:
    """In the order of the ids. Each class that training has then weighs the same in all."""
    spec, counts = collected.spec, Counter[str]()
    splits = [split for split in collected.classes if not is_held_out(split)]
    for split in splits:
        counts.update(collected.classes[split])
    names = [spec.class_names[number] for number in sorted(spec.class_names)]
    if counts:
        counts.pop(str(UNLABELLED_ID), None)
        ids = {name: collected.class_ids.get(name, whole_number(name)) for name in counts}
        names += sorted(counts, key=lambda name: (ids[name] is None, ids[name] or 0, name))
    else:
        pixels = _pixels_in(collected, splits)
        named = spec.class_names if names_mask_classes(spec) else {}
        found = sorted(pixels.keys() - {IGNORED_CLASS, UNLABELLED_ID} | named.keys())
        names = [mask_class_name(value, spec) for value in found]
        counts = +Counter(dict(zip(names, map(pixels.__getitem__, found), strict=True)))
    if counts and collected.is_sample:
        records = sum(collected.records.values())
        listener.note(f"class_weights takes all records, which --limit {2 * records} examines")
        return None
    if len(counts) < 2:
        return None
    share = counts.total() / len(counts)
    return {name: float(f"{share / counts[name]:.6g}") if counts[name] else 0 for name in names}


def _pixels_in(collected: DatasetStats, splits: list[str]) -> Counter[int]:
    """Nothing for masks of depths or of instances."""
    pixels = sum((collected.mask_pixels.get(split, Counter()) for split in splits), Counter[int]())
    return pixels if collected.spec.class_names or len(pixels) <= MOST_MASK_CLASSES else Counter()

"""Converting in this process, and asking TensorFlow what came out."""

import itertools
from pathlib import Path

from tests.helpers.common import picture, shards, tf_examples, write
from tfrec_cli import convert

_numbers = itertools.count()


def converted(source, **options):
    """The result, and each record in the source's order with single values out of their lists."""
    out = Path(f"../out{next(_numbers)}")  # beside the source, never in it
    result = convert(source, out, **{"workers": 1, "shuffle": False, **options})
    records = [
        {key: values[0] if len(values) == 1 else values for key, values in example.items()}
        for example in tf_examples(shards(out))
    ]
    return result, records


def column(records, key):
    cells = [record.get(key) for record in records]
    return [cell.decode() if isinstance(cell, bytes) else cell for cell in cells]


def photos(*names):
    return [write(name, picture(16, 12, seed)) for seed, name in enumerate(names)]


def noted(result, text):
    return any(text in note for note in result.notes)

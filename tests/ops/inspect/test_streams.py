"""The figures of a stream, against NumPy."""

import tracemalloc
import warnings
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfrec_cli.ops.inspect import streams
from tfrec_cli.ops.inspect.streams import NumberStream, TextStream


def assert_figures(found, steps, names=streams.FIGURES):
    rows = steps.reshape(len(steps), -1).astype(float)
    rows[~np.isfinite(rows)] = np.nan
    with warnings.catch_warnings(action="ignore"):  # of a dimension without a number
        expected = {name: getattr(np, f"nan{name}")(rows, 0) for name in ("mean", "std")}
        expected |= {"min": np.nanmin(rows, 0), "max": np.nanmax(rows, 0)}
        expected["q01"], expected["q99"] = np.nanpercentile(rows, (1, 99), 0)
    for name in names:
        np.testing.assert_allclose(np.array(found[name], float), expected[name], 1e-9, 1e-9)
    assert (found["steps"], found["not_finite"]) == (len(rows), np.isnan(rows).sum(0).tolist())


def summary_of(episodes):
    stream = NumberStream()
    for steps in episodes:
        stream.add(steps, steps.dtype.name)
    return stream.summary()


@given(
    lengths=st.lists(st.integers(1, 60), min_size=1, max_size=8),
    shape=st.sampled_from([(), (1,), (7,), (2, 3)]),
    dtype=st.sampled_from(["float16", "float32", "float64", "int64", "int8", "uint8", "bool"]),
    offset=st.sampled_from([0, 100, 50_000]),
    odd_share=st.sampled_from([0, 0.1, 0.9, 1]),
    batch=st.sampled_from([1, 50, 1 << 16]),
    seed=st.integers(0, 1000),
)
def test_the_figures_are_numpys(lengths, shape, dtype, offset, odd_share, batch, seed):
    rng = np.random.default_rng(seed)
    steps = rng.normal(offset, 50, (sum(lengths), *shape))
    if "float" in dtype:
        is_odd = rng.random(steps.shape) < odd_share
        steps[is_odd] = rng.choice([np.nan, np.inf, -np.inf], is_odd.sum())
    else:
        steps = steps.astype(int) % 2 if dtype == "bool" else steps.astype(int)
    steps = steps.astype(dtype)
    with mock.patch.object(streams, "_BATCH_VALUES", batch):
        found = summary_of(np.split(steps, np.cumsum(lengths)[:-1]))
    assert_figures(found, steps)
    assert (found["shape"], found["percentile_steps"]) == (list(shape), len(steps))


def test_many_steps_take_little_memory_and_only_the_percentiles_are_of_a_sample(monkeypatch):
    monkeypatch.setattr(streams, "_KEPT_STEPS", 20_000)
    steps = np.linspace((0, 5), (1, 3), 2_000_000)  # in order, so that a biased sample shows
    tracemalloc.start()
    found = summary_of(np.split(steps, 2000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < steps.nbytes / 5 and found["percentile_steps"] == 20_000
    assert_figures(found, steps, ("mean", "std", "min", "max"))
    assert found["q01"] + found["q99"] == pytest.approx([0.01, 3.02, 0.99, 4.98], abs=0.005)
    assert summary_of(np.split(steps, 2000)) == found


def test_large_integers_keep_their_digits():
    found = summary_of([np.array([2**62 + 1, 2**62 + 3])])
    assert (found["min"], found["max"]) == ([2**62 + 1], [2**62 + 3])


@pytest.mark.parametrize(
    ("shapes", "shape"), [([(2, 3), (2, 4), (2, 3)], None), ([(6, 5000)], [5000]), ([(6, 0)], [0])]
)
def test_a_stream_that_changes_or_is_too_wide_has_no_figures(shapes, shape):
    found = summary_of(map(np.zeros, shapes))
    assert (found["shape"], found["steps"], found["mean"]) == (shape, 6, [])


def test_too_many_texts_are_said_to_be_counted_in_part(monkeypatch):
    monkeypatch.setattr(streams, "_KEPT_TEXT_BYTES", 1000)
    texts = TextStream()
    for number in range(100):
        texts.add([b"go", b"%d" % number])
    found = texts.summary()
    assert (found["commonest"]["go"], found["distinct"], found["complete"]) == (100, 10, False)

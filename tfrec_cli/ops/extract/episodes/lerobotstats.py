"""The statistics by which LeRobot's policies normalise a feature."""

import numpy as np

from tfrec_cli.core.sample import Array

Stats = dict[str, Array]
_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_SAMPLED_SIDE, _MOST_ROWS = 64, 1 << 22


def stats_of(steps: Array) -> Stats:
    """For each place of the last axis, or for all values if a step has only one."""
    rows = steps.reshape(-1, steps.shape[-1] if steps.ndim > 1 else 1)
    stats = {"min": rows.min(0).astype(np.float64), "max": rows.max(0).astype(np.float64)}
    rows = rows[:: len(rows) // _MOST_ROWS | 1].astype(np.float64)  # a depth map has many
    with np.errstate(all="ignore"):
        stats |= {"mean": rows.mean(0), "std": rows.std(0)}
        quantiles = np.quantile(rows, list(_QUANTILES.values()), axis=0, overwrite_input=True)
    stats["count"] = np.array([len(steps)], np.int64)
    return stats | dict(zip(_QUANTILES, quantiles, strict=True))


def sampled_pixels(frame: Array) -> Array:
    stride = -(-max(frame.shape[:2]) // _SAMPLED_SIDE)
    return frame[::stride, ::stride].copy()


def camera_stats(sampled: list[Array]) -> Stats:
    """Of values from 0 to 1, in the shape channels x 1 x 1."""
    stats = stats_of(np.stack(sampled))
    return {k: v if k == "count" else v.reshape(-1, 1, 1) / 255 for k, v in stats.items()}


def joined_stats(one: Stats, other: Stats) -> Stats:
    """Quantiles cannot be joined. Like LeRobot, this keeps the outermost."""
    count = one["count"] + other["count"]
    share = other["count"] / count
    with np.errstate(all="ignore"):
        gap = other["mean"] - one["mean"]
        within = (1 - share) * one["std"] ** 2 + share * other["std"] ** 2
        spread = np.sqrt(within + share * (1 - share) * gap**2)
        stats = {"mean": one["mean"] + share * gap, "std": spread, "count": count}
    for name, place in {"min": 0, "max": 1, **_QUANTILES}.items():
        stats[name] = (np.maximum if place > 0.5 else np.minimum)(one[name], other[name])
    return stats

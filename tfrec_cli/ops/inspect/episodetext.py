"""The figures of episodes in words and rows, which the terminal and the page share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tfrec_cli.core.text import plural, some_of
from tfrec_cli.ops.inspect.streams import FIGURES

STREAM_HEADER = ("stream", "dim", *FIGURES, "")
Figures = Mapping[str, Any]


def tensor_type(dtype: str, shape: Sequence[int | None]) -> str:
    sides = ",".join("?" if side is None else str(side) for side in shape)
    return f"{dtype}[{sides}]" if sides else dtype


def steps_text(episodes: Figures) -> str:
    least, median, most = (episodes[f"{name}_steps"] for name in ("min", "median", "max"))
    each = f"{most:,} each" if least == most else f"{least:,} to {most:,} each, median {median:,}"
    parts = [f"{episodes['steps']:,} in {plural(episodes['records'], 'record')}: {each}"]
    if episodes["left_out"]:
        cause = episodes["first_misfit"] or "no steps can be read"
        parts.append(f"{plural(episodes['left_out'], 'record')} left out (first: {cause})")
    return "; ".join(parts if episodes["records"] else parts[1:])


def distinct_text(texts: Figures) -> str:
    return f"{'' if texts['complete'] else 'over '}{plural(texts['distinct'], 'distinct text')}"


def stream_rows(streams: Mapping[str, Figures], most: int) -> Iterator[tuple[str, ...]]:
    """A row for each dimension of the streams that fit into `most` rows, and one for each other."""
    spare = most - min(len(streams), most // 2)
    for name, stream in list(streams.items())[: most // 2]:
        width = len(stream["mean"])
        if not 0 < width <= spare + 1:
            yield name, *_whole_stream(stream)
            continue
        spare -= width - 1
        for number in range(width):
            figures = (figure_text(stream[figure][number]) for figure in FIGURES)
            place = ("" if number else name, str(number) if width > 1 else "")
            yield *place, *figures, _not_finite(stream["not_finite"][number])


def _whole_stream(stream: Figures) -> tuple[str, ...]:
    if not (width := len(stream["mean"])):
        shape = stream["shape"]
        remark = "its steps differ" if shape is None else tensor_type(stream["dtype"], shape)
        return "", *("" for _ in FIGURES), f"not measured: {remark}"
    ends = {
        name: figure_text(pick((one for one in stream[name] if one is not None), default=None))
        for name, pick in (("min", min), ("max", max))
    }
    figures = (ends.get(figure, "") for figure in FIGURES)
    return f"0-{width - 1}", *figures, _not_finite(sum(stream["not_finite"]))


def figure_text(value: float | None) -> str:
    return "none" if value is None else f"{value:.4g}"


def _not_finite(count: int) -> str:
    return f"{count:,} not finite" if count else ""


def stream_caveats(result: Any, rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """What someone has to know before normalising by these rows of an `InspectResult`."""
    streams = result.episodes["streams"]
    if result.sampled:
        is_known = result.records_source != "estimated"
        advice = f"--limit {result.records} reads all" if is_known else "--limit N reads more"
        yield f"These figures are of a sample of {plural(result.examined, 'record')}; {advice}."
    if len(result.splits) > 1:
        yield "All splits are counted together; --split chooses one."
    drawn = [
        f'"{name}" ({one["percentile_steps"]:,})'
        for name, one in streams.items()
        if 0 < one["percentile_steps"] < one["steps"]
    ]
    if drawn:
        yield f"q01 and q99 are of a random sample of the steps for {some_of(drawn)}."
    if any(any(one["not_finite"]) for one in streams.values()):
        yield "NaN and infinity are left out."
    if len(rows) < sum(len(one["mean"]) or 1 for one in streams.values()):
        yield "--json has each dimension of each stream."

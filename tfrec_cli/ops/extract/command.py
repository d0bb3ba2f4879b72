"""`extract`: turning records back into images, labels, boxes and masks."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import IO, Any

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener, Problem
from tfrec_cli.core.errors import SampleError, TfrecError, UsageError, Way
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import by_count, plural, some_of
from tfrec_cli.dataset.classfiles import refuse_mixed_classes
from tfrec_cli.dataset.finder import DatasetOptions, ShardSet, open_dataset, refuse_losses
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.features.boxes import has_boxes
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.images.arrayfiles import read_mean
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.meaning.resolve import resolve_dataset
from tfrec_cli.ops.extract.coco import CocoExport
from tfrec_cli.ops.extract.containers.sharded import CONTAINERS, ContainerExport, first_records
from tfrec_cli.ops.extract.crops import CropsExport
from tfrec_cli.ops.extract.detection import DetectionExport
from tfrec_cli.ops.extract.episodes.choice import WITH_RATES, timed_export
from tfrec_cli.ops.extract.episodes.files import EpisodeFolderExport, EpisodeNpzExport
from tfrec_cli.ops.extract.episodes.streams import has_episodes
from tfrec_cli.ops.extract.export import Export, JsonLinesExport
from tfrec_cli.ops.extract.folder import OutputFolder
from tfrec_cli.ops.extract.imagefiles import ImageExporter
from tfrec_cli.ops.extract.imagefolder import ImageFolderExport
from tfrec_cli.ops.extract.npz import NpzExport
from tfrec_cli.ops.extract.selection import (
    ChosenRecord,
    chosen_files,
    chosen_records,
    skimmed_records,
)
from tfrec_cli.ops.extract.upload import output_folder
from tfrec_cli.ops.extract.voc import VocExport
from tfrec_cli.ops.extract.workers import Outcome, Preparation, prepared_here
from tfrec_cli.ops.extract.yolo import YoloExport, YoloObbExport
from tfrec_cli.ops.select.options import Selection, SelectionOptions
from tfrec_cli.pipeline.executors.base import Executor, InlineExecutor
from tfrec_cli.pipeline.output import Sharding
from tfrec_cli.pipeline.scan import reading_executor

STDOUT = "-"
_KIND_OF_SUFFIX = {".jsonl": "jsonl", ".npz": "npz"}
_FOR_DETECTORS: dict[str, type[DetectionExport]] = {
    "coco": CocoExport,
    "yolo": YoloExport,
    "yolo-obb": YoloObbExport,
    "voc": VocExport,
}
_FEW_RECORDS = 50


@dataclass(frozen=True)
class ExtractOptions(DatasetOptions, SelectionOptions, Overrides):
    """The options of `extract`."""

    out: values.Path
    as_: str | None = field(default=None, kw_only=True)
    name: str | None = field(default=None, kw_only=True)
    draw: bool = field(default=False, kw_only=True)
    crops: bool = field(default=False, kw_only=True)
    limit: int | None = field(default=None, kw_only=True)
    add_mean: str | None = field(default=None, kw_only=True)
    fps: float | None = field(default=None, kw_only=True)
    shards: int | None = field(default=None, kw_only=True)
    shard_size: str | int | None = field(default=None, kw_only=True)
    overwrite: bool = field(default=False, kw_only=True)
    executor: str = field(default="local", kw_only=True)


@dataclass(frozen=True)
class ExtractResult:
    """What `extract` wrote."""

    out: str
    records: int
    files: int
    faults: int  # images that are damaged or absent
    unwritten: int  # those of them of which no file could be made
    not_stored: dict[str, int]
    notes: list[str]
    unit: str = "image"  # or "record", where an episode or a clip is written whole or not at all


def run(
    options: ExtractOptions, listener: Listener, stdout: IO[bytes] | None = None
) -> ExtractResult:
    out, kind = values.path(options.out), _kind(options)
    values.at_least("--limit", options.limit, 1)
    if out == STDOUT and stdout is None:
        raise UsageError("only the command writes to standard output; `read` yields records")
    if out == STDOUT and options.overwrite:
        raise UsageError("--overwrite would have no effect: -o - writes no file")
    selection = Selection.of(options)
    selection.refuse_idle_seed()
    if kind in CONTAINERS:
        return _run_container(kind, options, selection, listener)
    file_name = storage.name_of(out) if _KIND_OF_SUFFIX.get(storage.suffix_of(out)) else None

    with contextlib.ExitStack() as stack:
        dataset = stack.enter_context(open_dataset(options, listener))
        refuse_losses(dataset, options)
        if kind in (*_FOR_DETECTORS, "npz"):  # they hold each label's id, and not its name
            refuse_mixed_classes(dataset)
        place = storage.parent(out) if file_name else out
        folder = stack.enter_context(output_folder(place, file_name, overwrite=options.overwrite))
        if kind == "lerobot":  # it has a range of episodes for each split
            order = list(dict.fromkeys(shard.split for shard in dataset.shards))
            dataset.shards.sort(key=lambda shard: order.index(shard.split))
        is_few = (options.limit or math.inf) <= _FEW_RECORDS and not selection
        is_few &= kind not in WITH_RATES
        executor = stack.enter_context(_executor(options, dataset, is_few=is_few))
        spec = RecordSpec(dataset.features.values())
        chosen, dropped = chosen_records(dataset, options, selection, options, executor, listener)
        if (kind in _FOR_DETECTORS or options.crops) and not options.limit:
            spec = resolve_dataset(dataset, options, until=has_boxes)
        elif kind != "jsonl" or selection.conditions:
            spec = resolve_dataset(dataset, options)
        if options.crops and not has_boxes(spec):
            raise TfrecError(f"{dataset.name}: --crops is for boxes, and the records have none")
        writer: Export[Any]
        if kind == "jsonl":
            stream = stdout if out == STDOUT else None
            name = file_name or "records.jsonl"
            writer = JsonLinesExport(stream or folder.create(name), spec)
        elif kind in WITH_RATES or (
            kind in ("images", "npz") and has_episodes(spec) and not options.crops
        ):
            writer = _export_of_steps(kind, options, spec, dataset, folder, listener)
            stack.callback(writer.abandon)
        else:
            if options.crops or not (kind == "images" and spec.key("file")):
                _require_images(spec, dataset)
            elif not spec.images and (options.draw or options.add_mean):
                raise UsageError("--draw and --add-mean are for images, and the records have none")
            _explain(spec, listener, scaled=kind != "npz" and not options.add_mean)
            exporter = ImageExporter(spec, _mean(options.add_mean), options.draw)
            if kind == "npz":
                spec.refuse_weak_guesses()
                splits = [shard.split for shard in dataset.shards]
                writer = NpzExport(folder, exporter, splits, file_name)
            elif kind in _FOR_DETECTORS:
                _require_annotations(kind, spec, dataset)
                writer = _FOR_DETECTORS[kind](folder, exporter, options.name)
            else:
                export = CropsExport if options.crops else ImageFolderExport
                writer = export(folder, exporter, options.name)
        is_whole = not (selection or options.limit)
        chosen = islice(chosen, options.limit)
        records = _write_all(dataset, chosen, writer, folder, executor, listener, is_whole=is_whole)
        if dropped:
            _report_dropped(dropped, None if file_name or out == STDOUT else folder, listener)

    if not records:
        listener.note("there are no records")
    for note in _final_notes(writer, "--crops" if options.crops else f"--as {kind}"):
        listener.note(note)
    return ExtractResult(
        out,
        records,
        folder.files,
        writer.faults,
        writer.unwritten,
        by_count(listener.not_stored),
        listener.notes,
        writer.unit,
    )


def _export_of_steps(
    kind: str,
    options: ExtractOptions,
    spec: RecordSpec,
    dataset: ShardSet,
    folder: OutputFolder,
    listener: Listener,
) -> Export[Any]:
    if not spec.specs:
        _raise_damage(dataset)
    if options.draw or options.add_mean:
        raise TfrecError(
            f"{dataset.name}: --draw and --add-mean are not for episodes",
            ways=[Way("to write the frames as they are", {"draw": None, "add_mean": None})],
        )
    _explain(spec, listener, scaled=False)
    if kind == "images":
        if not spec.images:
            raise TfrecError(
                f"{dataset.name}: no images were found in the episodes; --image-key names them",
                spec.undecided,
                [Way("to write an archive for each episode", {"as_": "npz", "name": None})],
            )
        return EpisodeFolderExport(folder, spec, options.name)
    spec.refuse_weak_guesses()
    if kind in WITH_RATES:
        return timed_export(kind, options.fps, spec, folder, dataset.name)
    if storage.suffix_of(out := values.path(options.out)) == ".npz":
        raise TfrecError(
            f"{dataset.name}: each episode gets an archive of its own, and -o names one file",
            ways=[Way("to fill a folder", {"out": out[: -len(".npz")], "as_": "npz"})],
        )
    return EpisodeNpzExport(folder, spec)


def _run_container(
    kind: str, options: ExtractOptions, selection: Selection, listener: Listener
) -> ExtractResult:
    out, sharding = values.path(options.out), Sharding.of(options.shards, options.shard_size)
    with contextlib.ExitStack() as stack:
        dataset = stack.enter_context(open_dataset(options, listener))
        refuse_losses(dataset, options)
        refuse_mixed_classes(dataset)
        folder = stack.enter_context(output_folder(out, None, overwrite=options.overwrite))
        executor = stack.enter_context(_executor(options, dataset))
        export = ContainerExport(kind, sharding, executor, listener)
        files, dropped = chosen_files(dataset, options, selection, options, executor, listener)
        spec = RecordSpec() if kind == "arrayrecord" else resolve_dataset(dataset, options)
        _explain(spec, listener, scaled=False)
        records = export.write(dataset, first_records(files, options.limit), spec, folder)
        if dropped:
            _report_dropped(dropped, folder, listener)
    if not records:
        listener.note("there are no records")
    return ExtractResult(
        out, records, folder.files, 0, 0, by_count(listener.not_stored), listener.notes
    )


def _explain(spec: RecordSpec, listener: Listener, *, scaled: bool) -> None:
    """Note what was guessed about the records, unless `--drop` has done so."""
    for explanation in spec.explanations(scaled=scaled):
        listener.note_once(explanation)


def _executor(options: ExtractOptions, dataset: ShardSet, *, is_few: bool = False) -> Executor:
    """It is entered after the folder, so that its workers stop before that is cleared."""
    work = None if is_few else "parsing"
    return reading_executor(options.executor, options.workers, dataset, work=work)


def _kind(options: ExtractOptions) -> str:
    out = values.path(options.out)
    implied = "jsonl" if out == STDOUT else _KIND_OF_SUFFIX.get(storage.suffix_of(out))
    kind = values.choice("--as", options.as_ or implied or "images")
    if implied not in (None, kind):
        raise UsageError(f"-o {out} means --as {implied}, not --as {kind}")
    if kind not in CONTAINERS and (options.shards is not None or options.shard_size):
        raise UsageError(f"--shards and --shard-size are for --as {', '.join(CONTAINERS)}")
    if values.frame_rate(options.fps) and kind not in WITH_RATES:
        raise UsageError(f"--fps is for --as {' and '.join(WITH_RATES)}, not --as {kind}")
    if options.add_mean and kind in WITH_RATES:
        raise UsageError(f"--add-mean is for image files and arrays, not --as {kind}")
    if (options.name or options.draw) and kind not in ("images", *_FOR_DETECTORS):
        raise UsageError(f"--name and --draw are for image files, not --as {kind}")
    if options.crops and (options.draw or kind != "images"):
        other = "--draw" if options.draw else f"--as {kind}"
        raise UsageError(f"--crops writes plain images into class folders, and not {other}")
    if kind in ("jsonl", "arrayrecord") and not (options.where or options.drop):
        options.refuse_overrides(f"--as {kind} writes what is stored")
    if options.add_mean and kind in ("jsonl", *CONTAINERS):
        raise UsageError(f"--add-mean is for pictures, and --as {kind} writes what is stored")
    return kind


def _mean(text: str | None) -> Array | None:
    try:
        return read_mean(text) if text else None
    except ValueError as error:
        raise UsageError(f'--add-mean: expected FILE[:VARIABLE] or R,G,B, not "{text}"') from error


def _require_images(spec: RecordSpec, dataset: ShardSet) -> None:
    if spec.images:
        return
    _raise_damage(dataset)
    raise TfrecError(
        f"{dataset.name}: no images were found in the records; --image-key names them",
        spec.undecided,
        [Way("to write every feature as JSON", {"as_": "jsonl", "name": None, "draw": None})],
    )


def _raise_damage(dataset: ShardSet) -> None:
    """Where nothing was found, damage is the likelier cause."""
    for shard in dataset.shards[:1]:
        next(shard.payloads(), None)


def _require_annotations(kind: str, spec: RecordSpec, dataset: ShardSet) -> None:
    if not (kind == "coco" or has_boxes(spec) or (kind == "voc" and spec.masks)):
        wanted = "boxes or masks" if kind == "voc" else "boxes"
        raise TfrecError(
            f"{dataset.name}: --as {kind} is for {wanted}, and the records have none",
            ways=[Way("to write a folder for each class", {"as_": "images"})],
        )


def _write_all(
    dataset: ShardSet,
    chosen: Iterator[ChosenRecord],
    writer: Export[Any],
    folder: OutputFolder,
    executor: Executor,
    listener: Listener,
    *,
    is_whole: bool,
) -> int:
    if isinstance(executor, InlineExecutor):
        return _write(prepared_here(chosen, writer), writer, folder, listener)
    workers = Preparation(writer, folder, executor)
    if not (is_whole and all(map(Shard.is_seekable, dataset.shards))):
        return _write(workers.outcomes(chosen), writer, folder, listener)
    outcomes = workers.outcomes(skimmed_records(dataset, listener))
    written = _write(outcomes, writer, folder, listener)
    workers.compare_with_manifests(dataset.shards, listener.note)
    return written


def _write(
    outcomes: Iterator[Outcome], writer: Export[Any], folder: OutputFolder, listener: Listener
) -> int:
    written = 0
    for record, prepared in outcomes:
        if isinstance(prepared, SampleError):
            writer.report(record, f"not written: {prepared}")
            writer.unwritten += 1
            continue
        try:
            writer.add(record, prepared)
        except SampleError as error:
            raise TfrecError(f"{record.place}: {error}") from error
        written, folder.is_blank = written + 1, False
    writer.close()
    for key, count in writer.left_out.items():
        listener.omit(f'"{key}" features', count)
    listener.not_stored.update(+writer.not_stored)
    return written


def _report_dropped(
    dropped: Iterable[Problem], folder: OutputFolder | None, listener: Listener
) -> None:
    file, codes = folder and folder.create("problems.jsonl"), Counter[str]()
    for problem in dropped:
        codes[problem.code] += 1
        if file:
            file.write(problem.json_line())
    tally = ", ".join(f"{count:,} {code}" for code, count in by_count(codes).items())
    listener.note(f"dropped {tally}" + ("; see problems.jsonl" if file else ""))


def _final_notes(writer: Export[Any], option: str) -> Iterator[str]:
    yield from writer.notes
    yield from writer.first_faults
    if more := writer.faults - len(writer.first_faults):
        yield f"and {plural(more, f'more such {writer.unit}')}"
    if writer.left_out:
        features = some_of(sorted(writer.left_out))
        yield f"{option} has no place for {features}; --as jsonl keeps everything"

"""`convert`'s work: reading some samples' bytes, and giving their records in order."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Problem, Report
from tfrec_cli.core.errors import SampleError, TfrecError, describe_os_error
from tfrec_cli.core.imports import import_name
from tfrec_cli.core.sample import RECORD, Blob, Deferred, Sample
from tfrec_cli.editing.edits import Edits
from tfrec_cli.features.value import spooled_values
from tfrec_cli.ops.convert import sourcehashes
from tfrec_cli.ops.convert.bycolumn import can_encode_by_column, records_by_column
from tfrec_cli.ops.convert.encoder import Contents, Encoder
from tfrec_cli.pipeline.plan import Made
from tfrec_cli.records.framing import OVERHEAD
from tfrec_cli.records.reader import Block, Position, joined
from tfrec_cli.sources.samples import RecordList, SampleColumns, SampleList, Samples
from tfrec_cli.sources.spool import unspooled
from tfrec_cli.storage.base import MissingBucket
from tfrec_cli.storage.members import DamagedMember

Outcome = bytes | list[bytes] | SampleError

_ROWS_AT_ONCE = 1024
_RUN_BYTES = 1 << 20


class SampleWork(NamedTuple):
    """The samples that one task turns into records."""

    encoder: Encoder
    samples: Samples
    entries: Sequence[int]  # each sample's number * copies + its copy

    def identity(self) -> Iterable[bytes]:
        return self.encoder.fingerprint(), repr(self.entries).encode(), self.samples.identity()

    def records(self, report: Report) -> Iterator[Made]:
        if isinstance(self.samples, SampleList | SampleColumns) and can_encode_by_column(
            self.encoder, self.samples
        ):
            return chain.from_iterable(self._by_column(self.samples, report))
        return self._without_errors(report)

    def _by_column(
        self, samples: SampleList | SampleColumns, report: Report
    ) -> Iterator[Iterable[Made]]:
        for start in range(0, len(self.entries), _ROWS_AT_ONCE):
            stop = min(start + _ROWS_AT_ONCE, len(self.entries))
            plain = samples.plain_columns(start, stop)
            if plain and (records := records_by_column(self.encoder, *plain, report)):
                report.hashes.extend(sourcehashes.of_columns(plain[1], plain[0], self.encoder))
                yield records
            else:
                some = samples.take(range(start, stop)), self.entries[start:stop]
                yield SampleWork(self.encoder, *some)._without_errors(report)

    def _without_errors(self, report: Report) -> Iterator[Made]:
        for index, outcome in enumerate(self.outcomes(report)):
            if isinstance(outcome, SampleError):
                report.skip(self.samples.problem(index, outcome.code, str(outcome)))
            yield None if isinstance(outcome, SampleError) else outcome

    def outcomes(self, report: Report, *, hashes: bool = True) -> Iterator[Outcome]:
        """Each sample's framed record, or those of its tiles, or why it has none.

        With `hashes`, the report gets those of each record's source.
        """
        edits = self.encoder.edits
        if (
            isinstance(self.samples, RecordList)
            and edits
            and not (edits.recipe or edits.tracks_ids or edits.mask_values or edits.unchecked)
            and not self.encoder.step_values
        ):
            return self._edited(self.samples, edits, report, hashes=hashes)
        return self._one_by_one(report, hashes=hashes)

    def _edited(
        self, samples: RecordList, edits: Edits, report: Report, *, hashes: bool
    ) -> Iterator[Outcome]:
        from tfrec_cli.editing.manyrecords import BlockEditor

        encoder, done = self.encoder, 0
        editor = BlockEditor(encoder.forms[samples.source], edits, encoder.settings, samples.source)
        for block in joined(_blocks(samples)):
            made = editor.records(block, report)
            for damage in block.bad_payloads():
                made[damage.record - done] = None
            for index, (record, old) in enumerate(zip(made, block.framed(), strict=True), done):
                if record and len(record) - OVERHEAD <= encoder.max_record_size:
                    if hashes:
                        sourcehashes.add_to(report.hashes, sourcehashes.of_record(old))
                    yield record
                else:
                    alone = samples.take([index]), self.entries[index : index + 1]
                    yield from SampleWork(encoder, *alone)._one_by_one(report, hashes=hashes)
            done += block.records

    def _one_by_one(self, report: Report, *, hashes: bool) -> Iterator[Outcome]:
        for entry, (sample, contents) in zip(self.entries, self.fetched(), strict=True):
            try:
                if isinstance(contents, SampleError):
                    raise contents
                made = self.encoder.record(sample, contents, entry, report)
            except SampleError as error:
                yield error
                continue
            if hashes:
                own = sourcehashes.of_sample(sample, contents, self.encoder)
                for one in made if isinstance(made, list) else [made]:
                    sourcehashes.add_to(report.hashes, own, one.image_hash)
            yield [one.framed for one in made] if isinstance(made, list) else made.framed

    def fetched(self) -> Iterator[tuple[Sample, Contents | SampleError]]:
        """Each sample, with the bytes of its files."""
        first = next(iter(self.samples), None)
        store = storage.store_for(first.file.stored_in if first and first.file else "")
        return chain.from_iterable(store.overlap(self._fetch_run, runs_in_files(self.samples)))

    def _fetch_run(self, run: list[Sample]) -> list[tuple[Sample, Contents | SampleError]]:
        if RECORD not in run[0].fields:
            return [self._fetch(run[0])]
        return [(one, {RECORD: record}) for one, record in zip(run, read_records(run), strict=True)]

    def _fetch(self, sample: Sample) -> tuple[Sample, Contents | SampleError]:
        """This runs ahead in threads for an object store, so its errors travel as values."""
        contents = dict(sample.fields)
        try:
            for field, value in sample.fields.items():
                if isinstance(value, Blob) and self.encoder.is_spooled(field):
                    contents[field] = self.encoder.kinds[field].unpack(unspooled(value))
                elif isinstance(value, Blob) and (
                    self.encoder.reads_files or field.kind == "value"
                ):
                    self.encoder.check_size(value.size)
                    data = storage.read_blob(value)
                    contents[field] = spooled_values(data) if field.kind == "value" else data
                elif isinstance(value, Deferred) and self.encoder.stores(field):
                    contents[field] = import_name(value.reader)(value.files, *value.arguments)
        except SampleError as error:
            return sample, error
        except MissingBucket:
            raise
        except FileNotFoundError as error:
            message = f"{error.filename} has gone since it was listed"
            return sample, SampleError(message, "missing-file")
        except DamagedMember as error:
            return sample, SampleError(describe_os_error(error), "damaged-member")
        except PermissionError as error:
            if storage.is_url(error.filename):  # credentials that fail for one fail for the rest
                raise
            message = f"{error.filename} cannot be read: {error.strerror}"
            return sample, SampleError(message, "unreadable")
        return sample, contents


def _blocks(samples: RecordList) -> Iterator[Block]:
    """The records, numbered as the samples are. Neighbours in a file are read together."""
    shards, offsets, sizes = (samples.table[name] for name in ("shard", "offset", "size"))
    ends = sizes.cumsum()
    breaks = (shards[1:] != shards[:-1]) | (offsets[1:] != offsets[:-1] + sizes[:-1])
    breaks |= ends[1:] // _RUN_BYTES != ends[:-1] // _RUN_BYTES

    def read(run: tuple[int, int]) -> Block:
        (start, stop), (file, name) = run, samples.shards[shards[run[0]]]
        bounds = [0, *accumulate(sizes[start:stop].tolist())]
        data = storage.read_blob(file._replace(offset=int(offsets[start]), size=bounds[-1]))
        if len(data) != bounds[-1]:
            raise TfrecError(f"{name}: it changed while it was read")
        return Block(Position(start, 0), data, bounds)

    runs = pairwise([0, *(breaks.nonzero()[0] + 1).tolist(), len(sizes)])
    return storage.store_for(samples.shards[shards[0]][0].path).overlap(read, runs)


def read_records(run: Sequence[Sample]) -> Iterator[bytes]:
    places = [sample.fields[RECORD] for sample in run]
    start, size = places[0].offset, sum(place.size for place in places)
    data = storage.read_blob(places[0]._replace(size=size))
    return (data[one.offset - start : one.offset - start + one.size] for one in places)


def runs_in_files(samples: Iterable[Sample]) -> Iterator[list[Sample]]:
    """Records that follow each other in their file are read together. Other samples are alone."""
    run: list[Sample] = []
    end, size = None, 0
    for sample in samples:
        place = sample.fields.get(RECORD)
        if run and not (place and (place.path, place.offset) == end and size < _RUN_BYTES):
            yield run
            run, size = [], 0
        run.append(sample)
        end = place and (place.path, place.offset + place.size)
        size += place.size if place else 0
    if run:
        yield run


class SampleFeed:
    """One split's samples in their final order."""

    def __init__(
        self, split: str, samples: Samples, entries: Sequence[int], encoder: Encoder
    ) -> None:
        self.split, self.samples, self.entries, self.encoder = split, samples, entries, encoder
        self.record_bytes = self.written_bytes = 1
        self.records_each = 1.0  # more with tiles, by a trial
        # Whole ones: the size of a video says little about that of a clip's record.
        first = (value for sample in samples.take([0]) for value in sample.fields.values())
        self.has_files = any(isinstance(value, Blob) for value in first)

    def __len__(self) -> int:
        return len(self.entries)

    def source_sizes(self) -> Iterator[int]:
        return map(self.samples.sizes.__getitem__, self._indices(self.entries))

    def work(self, start: int, stop: int) -> SampleWork:
        entries = self.entries[start:stop]
        samples = self.samples.take(self._indices(entries))
        return SampleWork(self.encoder.for_samples(samples), samples, entries)

    def blame(self, position: int, cause: str) -> Problem:
        return self.samples.problem(self.entries[position] // self.encoder.copies, "crash", cause)

    def _indices(self, entries: Sequence[int]) -> Sequence[int]:
        copies = self.encoder.copies
        return array("q", (entry // copies for entry in entries)) if copies > 1 else entries

"""Comparing the sizes that annotations state with those of a few of their images."""

import contextlib
import sys
from collections.abc import Iterable, Iterator, Sequence

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import BOXES, IMAGE, STATED_SIZE, Blob, Sample
from tfrec_cli.features.boxscale import Extent, orientation_by_size, scale_of
from tfrec_cli.images import probe
from tfrec_cli.images.formats import ImageHeader
from tfrec_cli.images.geometry import turned_size
from tfrec_cli.sources.kind import Declaration, Found
from tfrec_cli.sources.sampling import EveryNth

_FIRST_TRIED, _MOST_TRIED = 8, 256
_HEADER_SIZE = 1 << 17  # EXIF data takes at most half of this


def with_box_scale(found: Iterable[Found]) -> Iterator[Found]:
    """Pass on a source with boxes in pixels, and then say which size they are for, if it shows."""
    kept = EveryNth[Sample](_MOST_TRIED)
    for one in found:
        if isinstance(one, Sample) and STATED_SIZE in one.fields and one.fields.get(BOXES):
            kept.add(one._replace(fields={f: one.fields[f] for f in (IMAGE, BOXES, STATED_SIZE)}))
        yield one
    first = _extents(kept.items[:: len(kept.items) // _FIRST_TRIED + 1])
    if any(one.differs for one in first) and (scale := scale_of(_extents(kept.items))):
        yield Declaration(BOXES, scale)


def _extents(samples: Sequence[Sample]) -> Iterator[Extent]:
    for fields in (sample.fields for sample in samples):
        if header := header_of(fields[IMAGE]):
            stated, stored = fields[STATED_SIZE], (header.width, header.height)
            seen = orientation_by_size(stated, stored, header.orientation) or header.orientation
            yield Extent.of(fields[BOXES], stated, turned_size(stored, seen))


def header_of(image: Blob) -> ImageHeader | None:
    """That of a JPEG or a PNG. A bad file is reported when it is converted."""
    with contextlib.suppress(SampleError, OSError):
        if image.offset is None and image.size > _HEADER_SIZE:
            with contextlib.suppress(SampleError), storage.open_blob(image) as file:
                return probe.read_header(file.read(_HEADER_SIZE), sys.maxsize, whole=False)
        return probe.read_header(storage.read_blob(image), sys.maxsize, whole=False)
    return None

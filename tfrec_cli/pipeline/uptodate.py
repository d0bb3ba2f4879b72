"""Whether OUT holds a job's result already."""

import contextlib
import hashlib
import json
from dataclasses import replace

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Blob
from tfrec_cli.dataset.history import Step
from tfrec_cli.dataset.manifest import Manifest, checksum_text, read_manifest
from tfrec_cli.dataset.names import Place
from tfrec_cli.records.crc import crc32c

_CHUNK = 1 << 20


def with_step(manifest: Manifest, step: Step) -> Manifest:
    """The step's fingerprint was that of the job, and now covers its result too."""
    own = replace(step, fingerprint=_of_result(step.fingerprint, manifest.dumps()))
    return replace(manifest, history=[*manifest.history, own])


def _of_result(job: str, manifest: bytes) -> str:
    rest = json.dumps(json.loads(manifest) | {"history": None})
    return hashlib.sha256(f"{job} {rest}".encode()).hexdigest()[:20]


def finished_manifest(place: Place) -> Manifest | None:
    """That of a dataset with a history, which no run is replacing."""
    with contextlib.suppress(TfrecError):
        manifest = read_manifest(place.manifest)
        if manifest and manifest.history and not storage.is_file(place.journal):
            return manifest
    return None


def result_in(place: Place, job: str) -> Manifest | None:
    """The manifest, if a job with this fingerprint wrote it, and all its files are as they were."""
    manifest = finished_manifest(place)
    if not manifest or place.file not in (None, manifest.shards[0].name):
        return None
    if manifest.history[-1].fingerprint != _of_result(job, storage.read(place.manifest)):
        return None
    store, sizes = storage.store_for(place.folder), {one.name: one.bytes for one in manifest.shards}
    checksums = {one.name: one.checksum for one in manifest.shards} | manifest.sidecar_checksums
    written = store.times_of(place.manifest)

    def is_intact(name: str) -> bool:
        """The manifest is written last, so only a file that is newer need be read."""
        file = store.stat(place.path(name))
        if not file or file.size != sizes.get(name, file.size):
            return False
        is_newer = any(
            own > last for own, last in zip(store.times_of(file.path), written, strict=True)
        )
        return (name in sizes and not is_newer) or _checksum(file) == checksums.get(name)

    return manifest if all(list(store.overlap(is_intact, manifest.files))) else None


def _checksum(file: Blob) -> str:
    crc = 0
    with storage.open_blob(file) as stream:
        while data := stream.read(_CHUNK):
            crc = crc32c(data, crc)
    return checksum_text(crc)

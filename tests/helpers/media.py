"""Files that are no 8-bit photos, and archives, each made by its own library."""

import io
import tarfile
import wave
import zipfile
from pathlib import Path

import numpy as np

from tests.helpers.common import contents, shards


def wav(seed=0, frames=490):
    """With its header it has 1,024 bytes, as many as a gray picture of 32 x 32."""
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 16000, frames, "NONE", ""))
        file.writeframes((np.sin(np.arange(frames) / (seed + 5)) * 9000).astype("<i2").tobytes())
    return buffer.getvalue()


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def tiff(array, **settings):
    import tifffile

    tifffile.imwrite(buffer := io.BytesIO(), array, **settings)
    return buffer.getvalue()


def files_of(folder, prefix=""):
    return {prefix + name: data for name, data in contents(folder).items()}


def archive(path, files, **settings):
    """A zip or a tar, by its name, of a dict from names to bytes."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if str(path).endswith(".zip"):
        with zipfile.ZipFile(
            path, "w", **{"compression": zipfile.ZIP_DEFLATED, **settings}
        ) as file:
            for name, data in files.items():
                file.writestr(name, data)
        return str(path)
    suffix = Path(path).suffix[1:]
    with tarfile.open(
        path, "w:" + {"tar": "", "tgz": "gz"}.get(suffix, suffix), **settings
    ) as file:
        for name, data in files.items():
            if isinstance(data, tarfile.TarInfo):
                file.addfile(data)
                continue
            (header := tarfile.TarInfo(name)).size = len(data)
            file.addfile(header, io.BytesIO(data))
    return str(path)


def shard_bytes(folder):
    found = {path.name: path.read_bytes() for path in shards(folder)}
    assert found
    return found

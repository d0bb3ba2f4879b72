"""WebDataset: tars in which a record is a few files that share a name."""

import base64
import io
import json
import os
import tarfile
from collections.abc import Iterable, Iterator
from typing import Any

from tfrec_cli.dataset.exports import MAIN_MEMBER, OBJECTS
from tfrec_cli.features.file import suffix_of_file
from tfrec_cli.ops.extract.containers.base import Container, ShardTask
from tfrec_cli.ops.extract.containers.columns import Rows
from tfrec_cli.pipeline.executors.base import Tick
from tfrec_cli.records.example import Example

_COPY_SIZE = 1 << 20


class WebDatasetContainer(Container):
    """Images and other files are members, the label is `.cls`, and the rest is in `.json`."""

    def shard_name(self, split: str, number: int, total: int) -> str:
        return f"{split}-{number:06d}.tar"

    def sidecars(self, splits: Iterable[str]) -> dict[str, bytes]:
        """Without this card, Hugging Face guesses splits from the names, and loses unusual ones."""
        files = [{"split": split, "path": f"{split}-*.tar"} for split in splits]
        configs = json.dumps([{"config_name": "default", "data_files": files}], ensure_ascii=False)
        return {"README.md": f"---\nconfigs: {configs}\n---\n".encode()}

    def write(self, task: ShardTask, tick: Tick) -> int:
        assert task.rows
        archive: Any
        with tarfile.TarFile(task.path, "w", copybufsize=_COPY_SIZE) as archive:
            for number, example in enumerate(task.examples(tick), task.first):
                for extension, data in _members(example, task.rows):
                    header = tarfile.TarInfo(f"{number:09d}.{extension}")
                    header.size = len(data)
                    archive.addfile(header, io.BytesIO(data))
                archive.members.clear()
        return os.path.getsize(task.path)


def _members(example: Example, rows: Rows) -> Iterator[tuple[str, bytes]]:
    """Every sample has a `.json`, even an empty one: a record may have no other feature."""
    cells = {} if (objects := rows.objects(example)) is None else {OBJECTS: objects}
    for column, cell in rows.cells(example):
        if cell is None:
            continue
        if not column.member:
            cells[column.name] = cell
        elif not column.member.endswith("."):
            yield column.member, str(cell).encode()
        else:
            yield column.member.removeprefix(MAIN_MEMBER) + suffix_of_file(cell)[1:], cell
    yield "json", json.dumps(cells, default=_as_base64).encode()


def _as_base64(data: bytes) -> dict[str, str]:
    return {"base64": base64.b64encode(data).decode()}

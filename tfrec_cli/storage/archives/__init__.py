"""Zips and tars as folders. They are listed here, and `storage.members` reads their files."""

import hashlib
from collections.abc import Callable

from tfrec_cli import storage
from tfrec_cli.core.sample import BARE, Blob, Member
from tfrec_cli.core.text import as_bytes
from tfrec_cli.storage.members import STORED, data_offset


def scratch_file(folder: str, *about: object) -> str:
    """The same name in each run, so that the receipts of an interrupted one still hold."""
    return f"{folder}/copy-{hashlib.sha256(as_bytes(ascii(about))).hexdigest()[:20]}"


def in_place(file: Blob, scratch: Callable[[], str]) -> Member:
    """A file as bytes that can be read at any offset. A compressed member is copied for that."""
    member = file.member
    if member is None:
        return Member(file.path, 0, file.size)
    if member.method in (BARE, STORED):
        start = data_offset(file, member, storage.store_for(member.container))
        return Member(member.container, start, file.size)
    copy = scratch_file(scratch(), file.path)
    storage.copy(file, copy)
    return Member(copy, 0, file.size)

"""What the listing of an archive says of one member."""

from typing import NamedTuple

from tfrec_cli.core.sample import Member

AGAIN = "download it again"


class Entry(NamedTuple):
    """A file, or a link. Folders show in the names of their files."""

    name: str  # with "/" between its parts, none of which is empty, "." or ".."
    size: int = 0
    member: Member | None = None
    link: str | None = None  # where a symbolic link leads, from its own folder


def inner_name(name: str) -> str:
    """A member's name as tar and unzip take it, whatever it says of roots and of parents."""
    parts = name.replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))

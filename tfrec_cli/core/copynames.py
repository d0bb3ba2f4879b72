"""The file names that show images to be copies of one original."""

import re

_ROBOFLOW_COPY = re.compile(r"(?:.*[/\\])?(.+)\.rf\.[0-9A-Za-z]{16,}(?:\.\w+)?", re.DOTALL)


def original_of(name: str) -> str | None:
    """For Roboflow's augmented `NAME.rf.HASH.jpg`, whose folder differs from split to split."""
    match = _ROBOFLOW_COPY.fullmatch(name) if ".rf." in name else None
    return f"{match[1]}.rf" if match else None

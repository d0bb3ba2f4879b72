"""Bytes that were stored as the text that spells them: base64, or Python's b'...'."""

import ast
import base64
import re
import warnings

from tfrec_cli.core.errors import SampleError

SPELLINGS = {"base64": "base64", "repr": "Python's b'...'"}
_BASE64 = re.compile(rb"(data:[\w/+.-]+;base64,)?([\w+/\r\n-]{64,}=*\s*)")
_BYTES_LITERAL = re.compile(rb"""b'(?:[^'\\]++|\\.)*+'|b"(?:[^"\\]++|\\.)*+\"""")


def wrapping_of(data: bytes) -> str | None:
    if b"\\x" in data[:200] and _BYTES_LITERAL.fullmatch(data):
        return "repr"
    return "base64" if _BASE64.fullmatch(data) else None


def unwrap(data: bytes, wrapping: str | None) -> bytes:
    """Data that is not wrapped after all comes back as it is."""
    if wrapping is None or wrapping_of(data) != wrapping:
        return data
    try:
        if wrapping == "base64":
            return base64.urlsafe_b64decode(data.rpartition(b",")[2] + b"==")
        with warnings.catch_warnings(action="ignore"):  # of escapes that Python does not know
            return bytes(ast.literal_eval(data.decode("ascii")))
    except (ValueError, SyntaxError) as error:
        raise SampleError(f"its {SPELLINGS[wrapping]} text is damaged") from error

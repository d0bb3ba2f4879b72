"""Wording that messages share: counts, sizes, lists, and users' text made safe to show."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import islice

AN_LFS_POINTER = "a Git LFS pointer; fetch the real file with: git lfs pull"


def as_bytes(text: str) -> bytes:
    """UTF-8, with the undecodable bytes of a file name or a key put back as they were."""
    return text.encode("utf-8", "surrogateescape")


def as_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def text_in(data: bytes) -> str | None:
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return None
    return text if "".join(text.split()).isprintable() else None


def valid_text(text: str) -> str:
    """A name that any program can decode: a byte that is not UTF-8 is spelled out."""
    return text if text.isascii() else as_bytes(text).decode(errors="backslashreplace")


def printable(text: str) -> str:
    """Spell out control characters, so that data cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\u3000" else ascii(c)[1:-1] for c in text)


def plural(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith(("s", "x")) else "s"
    return f"{count:,} {noun}{ending}"


def counted(count: int, plural_noun: str) -> str:
    """`3 boxes` and `1 box`, from the plural."""
    if count == 1:
        plural_noun = plural_noun.removesuffix("es" if plural_noun.endswith("xes") else "s")
    return f"{count:,} {plural_noun}"


def by_count(counts: Mapping[str, int]) -> dict[str, int]:
    """The largest first, in an order that does not depend on the order of counting."""
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def natural_key(name: str) -> str:
    """For an order in which p2 comes before p10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def human_size(size: float) -> str:
    if size < 1000:
        return f"{size:.0f} B"
    for unit in ("KB", "MB", "GB"):
        size /= 1000
        if size < 999.95:
            return f"{size:.1f} {unit}"
    return f"{size / 1000:,.1f} TB"


def size_text(sides: Iterable[int]) -> str:
    return "x".join(map(str, sides))


def colour_text(colour: Iterable[int]) -> str:
    """As `--map-mask` takes it."""
    return ",".join(map(str, colour))


def some_of(items: Iterable[object], most: int = 8) -> str:
    names = [str(item) for item in islice(items, most + 1)]
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")


def found_keys(wanted: str, keys: Collection[str]) -> str:
    """The end of a message about a feature that the records lack."""
    return f"(found: {some_of(sorted(keys), 20) or 'no features'}){suggestion(wanted, keys)}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return `; did you mean "x"?` for the nearest known word, or nothing."""
    import difflib

    by_folded = {name.casefold(): name for name in known}
    near = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f'; did you mean "{by_folded[near[0]]}"?' if near else ""


def without_secrets(text: str) -> str:
    """Any URL in it loses its user and password, and one on the web its query too."""
    if "://" not in text:
        return text
    text = re.sub(r"(?<=://)([^/?#\s]*|[^/:\s]*:(?!\d+/)\S*?)@", "", text)
    return re.sub(r"(?i)(https?://[^?#\s]*)[?#]\S*?(?=:?(\s|$))", r"\1", text)

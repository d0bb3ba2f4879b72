"""JPEGs as failing disks and downloads leave them. Each still ends in its end marker."""

DAMAGES = {
    "zeroed": lambda data, start, size: data[:start] + bytes(size) + data[start + size :],
    "lost": lambda data, start, size: data[:start] + data[start + size :],
    "missing": lambda data, start, size: data[:start] + b"\xff\xd9",
}


def damaged(data, kind, size, rng):
    """Damage a stretch of the pixel data, at a random place."""
    first = data.rindex(b"\xff\xda") + 16
    if b"\xff\xc2" in data[:first]:  # progressive: any scan
        first = max(data.index(b"\xff\xda") + 16, len(data) // 5)
    start = int(rng.integers(first, max(len(data) - size - 64, first + 1)))
    return DAMAGES[kind](data, start, min(size, len(data) - start - 2))

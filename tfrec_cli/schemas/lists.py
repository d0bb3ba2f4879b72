"""Which keys hold lists."""


def is_per_object(key: str) -> bool:
    """Such a key holds a list, even where every record seen has one object."""
    return key.startswith(("image/object/", "objects/"))

"""The formats that `extract` writes. Each is a class with `prepare`, `add` and `close`."""

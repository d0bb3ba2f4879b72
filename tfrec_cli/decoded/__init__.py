"""One decoded record and one transform of it, for `convert` and the loaders alike."""

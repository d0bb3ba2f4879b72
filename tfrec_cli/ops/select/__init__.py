"""Choosing records by `--where`, `--sample` and `--drop`, for every command that has them."""

"""Shards as a set of files: their names, their manifest and their other sidecars."""

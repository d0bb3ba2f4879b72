"""Dealing samples out to splits, for `convert` and `shard`."""

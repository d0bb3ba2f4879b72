"""Plan, encode, commit: how `convert` and `shard` make a dataset that is whole or unfinished."""

"""The stages of `convert` that lie between listing the sources and writing the shards."""

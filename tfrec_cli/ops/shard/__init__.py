"""The `shard` command. `command` runs it."""

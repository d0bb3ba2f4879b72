"""The `verify` command. `command` runs it."""

"""The `extract` command. `command` runs it."""

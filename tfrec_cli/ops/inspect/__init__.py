"""The `inspect` command. `command` runs it."""

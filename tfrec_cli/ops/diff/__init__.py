"""The `diff` command. `command` runs it."""

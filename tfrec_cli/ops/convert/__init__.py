"""The `convert` command. `command` runs it."""

"""Records in, records out: changing them under their own keys, or unpacking them for a schema."""

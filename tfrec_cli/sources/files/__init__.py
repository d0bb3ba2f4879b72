"""Finding a source's files, and accounting for all of them."""

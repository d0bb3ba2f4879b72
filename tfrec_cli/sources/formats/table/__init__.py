"""CSV, TSV and JSON Lines as a source."""

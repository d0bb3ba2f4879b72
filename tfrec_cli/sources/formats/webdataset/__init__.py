"""WebDataset's tars as a source."""

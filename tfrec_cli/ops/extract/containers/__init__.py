"""Parquet, WebDataset and ArrayRecord, for `extract --as`."""

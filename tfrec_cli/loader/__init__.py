"""Reading and writing records from Python: `read`, `Writer` and `batches`."""

"""Reading and writing records from Python: `read`, `Writer`, `batches` and decoding."""

"""Records from Python: `read`, `Writer`, `batches`, `Dataset` and `Decoder`."""

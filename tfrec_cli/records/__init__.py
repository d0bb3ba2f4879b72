"""The TFRecord format over binary streams: CRCs, framing, compression and the Example codec."""

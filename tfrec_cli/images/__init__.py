"""Images: recognising, checking, decoding, transforming and encoding them."""

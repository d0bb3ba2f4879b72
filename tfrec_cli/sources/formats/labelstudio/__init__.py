"""Label Studio's exports as a source."""

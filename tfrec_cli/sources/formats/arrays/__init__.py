"""Files of arrays as a source."""

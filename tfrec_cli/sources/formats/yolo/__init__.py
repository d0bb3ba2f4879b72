"""YOLO sets as a source."""

"""What the formats with masks share."""

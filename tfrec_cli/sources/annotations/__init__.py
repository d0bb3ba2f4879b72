"""What the formats with boxes and shapes share."""

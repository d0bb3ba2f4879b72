"""The exports of records with a time axis: episodes and clips."""

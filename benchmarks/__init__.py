"""Whole processes timed in turn: tfrec, the usual alternatives, and the limit."""

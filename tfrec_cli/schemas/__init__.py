"""Samples as features, and features as pictures again. Nothing here knows of files."""

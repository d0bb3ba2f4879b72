"""What each key of some records means. `resolve` settles it, and no other package reads names."""

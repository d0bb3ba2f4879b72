"""Images as a kind of feature: the first of a record, and further ones."""

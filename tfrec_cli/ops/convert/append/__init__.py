"""`convert --append`: adding to a dataset what it lacks."""

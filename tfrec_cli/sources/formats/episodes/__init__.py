"""Episodes: from HDF5, from LeRobot's format, or as nested rows from Python."""

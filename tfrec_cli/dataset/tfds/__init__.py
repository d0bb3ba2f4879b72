"""The files with which TensorFlow Datasets describes the shards beside them."""

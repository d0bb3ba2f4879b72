"""The kinds of input that `convert` takes. Each is a module with `read(source, catalog)`."""

"""The content checks of `verify --deep`, which `inspect --html` runs on its sample too."""

"""One module or package for each format of source. `SOURCE_KINDS` lists them."""

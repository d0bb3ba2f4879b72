"""The parts of `inspect`: gathering a sample, and turning it into code or a page."""

"""Small things that every layer needs: samples, errors, diagnostics and option values."""

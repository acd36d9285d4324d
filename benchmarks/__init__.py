"""The measurements behind docs/figures.md. Run them with `make bench`."""

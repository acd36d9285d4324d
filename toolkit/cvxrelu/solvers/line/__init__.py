"""The geometry of one input, where nothing needs a K x M matrix."""

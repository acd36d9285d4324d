"""The best fit with k kinks, anywhere: `breakpoints`."""

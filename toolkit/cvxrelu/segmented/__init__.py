"""The task of `breakpoints`, also called segmented regression: the best broken line with k kinks."""

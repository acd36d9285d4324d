"""The least squared error of any broken line with k kinks, by dynamic programming.

Read `stretches.py`, `segmentation.py`, `states.py` and `program.py`, in that order. The kernels are plain
loops over plain arrays, because those compile quickly.
"""

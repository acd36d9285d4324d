"""The code on which the lower bound and the status of `breakpoints` rest. It imports no solver.

- `model.py` says which broken lines count, and `scoring.py` scores a network and decides its status.
- The dynamic program finds the least squared error of any broken line with k kinks. Read `stretches.py`,
  `segmentation.py`, `states.py`, `program.py` and `search.py`, in that order. Its kernels are plain loops
  over plain arrays, because those compile quickly.
- `one_kink.py` is the branch-and-bound search for a single kink. With the rigorous bound on a linear fit from
  `linear_bound.py`, it proves least squares with covariates.
"""

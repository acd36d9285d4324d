"""The code on which the lower bound and the status of `breakpoints` rest. It imports no solver.

- `model.py` says which broken lines count, and `scoring.py` scores a network and decides its status.
- The dynamic program finds the least squared error of any broken line with k kinks. Read `stretches.py`,
  `segmentation.py`, `states.py`, `program.py` and `search.py`, in that order. Its kernels are plain loops
  over plain arrays, because those compile quickly.
- `close_fit.py` runs the program again in extended precision, if a fit is nearly exact.
- `jumps.py` takes the place of `states.py` and `program.py` if the lines need not meet.
- `one_kink.py` is the branch-and-bound search for a single kink. With the rigorous bound on a linear fit from
  `linear_bound.py`, it proves least squares with covariates. With the bound from `loss_bound.py`, it proves
  any other loss.
"""

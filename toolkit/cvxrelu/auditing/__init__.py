"""Judge the networks that other solvers return: `audit` and `crosscheck`."""

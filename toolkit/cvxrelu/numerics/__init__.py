"""General numerical tools: arrays, rounding, linear algebra, compiling and the clock.

Nothing in this folder depends on the classes that describe networks.
"""

from cvxrelu.numerics.arrays import (
    Floats,
    Ints,
    Mask,
    distinct_rows,
    frozen,
    group_sums,
    relu,
    row_dots,
    row_keys,
    row_norms,
    scale_rows,
    sorting_order,
    with_ones,
)
from cvxrelu.numerics.clock import Clock
from cvxrelu.numerics.rounding import (
    EXTENDED_ROUNDOFF,
    MAX_TERMS,
    UNDERFLOW_MARGIN,
    UNIT_ROUNDOFF,
    extended,
    running_sums,
    sum_with_error_bound,
)

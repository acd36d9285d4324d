"""General numerical tools: arrays, rounding, linear algebra, compiling and the clock.

Nothing in this folder depends on the classes that describe networks.
"""

from cvxrelu.numerics.arrays import (
    Floats,
    Ints,
    Mask,
    by_row,
    frozen,
    group_sums,
    relu,
    row_dots,
    sizes_of,
    sorting_order,
    with_ones,
)
from cvxrelu.numerics.clock import Clock
from cvxrelu.numerics.rounding import (
    EXTENDED_UNIT,
    MAX_TERMS,
    TINY,
    UNIT,
    enclose_sum,
    extended,
    running_sums,
)

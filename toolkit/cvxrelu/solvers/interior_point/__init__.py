"""A primal-dual interior-point method for sums of convex terms, each a function of one linear form.

Every Newton system is a weighted least-squares problem. So where the forms are the values of a piecewise
linear function at sorted points, an iteration costs a few passes over the points, and one factorisation whose
size does not grow with their number. The method only proposes a solution: its multipliers prove nothing until
the package `bounds` has checked them.

`forms.py` has the linear forms, `terms.py` the convex terms, `method.py` the iteration, and `gram.py` its linear
algebra. `posing.py` writes a loss and linear conditions as terms.
"""

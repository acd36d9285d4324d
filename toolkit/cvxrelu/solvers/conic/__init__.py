"""Any convex model of networks' values and norms, solved in CVXPY on a growing grid."""

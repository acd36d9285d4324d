"""The task of `fit` and `path`: minimise a loss plus a penalty over networks of any width."""

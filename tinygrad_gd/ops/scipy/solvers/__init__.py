"""Solvers that call the user back. `programs` records a callback, and `solutions` makes a node of a solve."""

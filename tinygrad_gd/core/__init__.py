"""Backprop itself. Read `graph`, `op` and `backprop`, in that order; `tensor` and `trace` are the glue."""

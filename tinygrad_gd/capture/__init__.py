"""Run a user's function on tensors: parameter nests, redirected calls, and what the function can reach."""

"""Graph to equal graph: stabilise, settle ties, simplify."""

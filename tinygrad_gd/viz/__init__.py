"""Pictures of a graph and of a fit."""

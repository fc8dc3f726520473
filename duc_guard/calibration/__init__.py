"""Makes a guard from a model, one stage per module."""

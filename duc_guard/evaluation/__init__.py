"""Benchmarks against other remedies, and reproductions of the two papers."""

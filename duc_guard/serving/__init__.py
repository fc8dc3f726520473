"""Runs a guard inside vLLM."""

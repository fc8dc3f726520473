"""Stops served language models from looping."""

"""Measures of repetition in plain text, and readers for prompts and logs."""

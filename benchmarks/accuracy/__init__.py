"""Accuracy against other tools, and the paper's ablations."""

"""Measurements of accuracy and speed. Run each from the repository root with `python -m`."""

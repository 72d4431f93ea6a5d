"""Whole methods, each a short recipe over the layers below: arrays in, arrays out."""

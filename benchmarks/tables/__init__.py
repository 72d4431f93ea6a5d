"""Accuracy on tables with gaps, categories and interventions."""

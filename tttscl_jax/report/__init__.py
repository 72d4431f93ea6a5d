"""Pictures of a result: the offline page and the matplotlib figure."""

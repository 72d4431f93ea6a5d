"""Speed and memory: against other tools, against size, and on a GPU."""

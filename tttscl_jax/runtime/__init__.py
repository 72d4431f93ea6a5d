"""The device mesh, resumable loops, progress and timing, shared by search and training."""

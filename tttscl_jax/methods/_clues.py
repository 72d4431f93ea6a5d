"""What the gate reads: the search's and the network's opinions of each pair, and signs of how far each applies.

Stored gates rely on the clues' values and their order.
"""

# What a gate may read. Each adds to the one before.
LEVELS = ("search", "network", "comparison", "adapted")

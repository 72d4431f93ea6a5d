"""Tables, graph files and the labelled result. Names and pandas go no lower than this."""

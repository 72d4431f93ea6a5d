"""TTT-SCL's motivating study: a static AVICI, on data unlike what it was trained on."""

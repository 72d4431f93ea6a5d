"""The `tttscl` command. It adds only flags and files to the Python interface."""

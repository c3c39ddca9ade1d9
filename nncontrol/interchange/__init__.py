"""Models and controllers on their way out: to files, to C, and to other tools."""

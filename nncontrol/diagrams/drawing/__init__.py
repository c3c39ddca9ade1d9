"""Block diagrams on paper: what to show, where the blocks go, how the wires run, and the ink."""

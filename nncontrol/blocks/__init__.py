"""The blocks that diagrams are built from. Each is one step function and its parameters."""

"""What a diagram does near a point, along a record, and in the long run."""

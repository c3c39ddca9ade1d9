"""What a diagram does near a point, and in the long run."""

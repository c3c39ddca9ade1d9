"""From derivatives to trained parameters, and gradient methods side by side."""

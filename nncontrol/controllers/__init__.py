"""Controllers: each is one diagram, with its estimator, adaptation and guard."""

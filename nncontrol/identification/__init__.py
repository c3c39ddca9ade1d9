"""From records to a validated model."""

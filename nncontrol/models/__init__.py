"""An identified model: its dynamics, its disturbances, and what the data leave uncertain."""

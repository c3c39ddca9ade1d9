"""Gradient methods. Each turns a diagram and a record into derivatives, and knows no block."""

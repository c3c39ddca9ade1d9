"""Logged experiments: the record itself, reading one from a file, and planning the next."""

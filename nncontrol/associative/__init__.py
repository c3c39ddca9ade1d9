"""Associative memories and Freeman's K sets."""

"""Closed loops: one run, the things that go wrong in it, and studies of many."""

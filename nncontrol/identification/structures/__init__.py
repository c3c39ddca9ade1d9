"""Families of models. Each offers the search some diagrams to start from."""

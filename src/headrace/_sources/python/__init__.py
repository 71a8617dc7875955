"""Datasets written in Python, as sources."""

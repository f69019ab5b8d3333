"""Choosing the rows to hold out."""

"""Correction: one approved edit of our own canonical comment."""

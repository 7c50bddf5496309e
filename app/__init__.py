"""Approved, at-most-once, verified delivery to Gitea."""

"""Declared machines, the coordinator that steps them, and the journal. Knows no forge."""

"""Ratios, each measured in one run on a throwaway Gitea."""

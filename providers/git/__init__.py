"""Git through pygit2."""

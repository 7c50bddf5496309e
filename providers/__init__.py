"""Gitea and Git, each as a Reader that cannot write and a Writer that is good for one call."""

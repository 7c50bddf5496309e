"""The Gitea REST API."""

"""`onceward demo`: the real commands, run against a throwaway Gitea behind a proxy that loses answers."""

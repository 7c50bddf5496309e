"""A throwaway Gitea on loopback and a proxy that breaks writes, for the demo, the benchmarks and the tests."""

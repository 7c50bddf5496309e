"""The operations: each one intent, one declared machine and one pure verifier."""

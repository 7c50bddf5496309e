"""The journal: its logic, written once in portable SQL, and the stores that run it."""

"""The engine as callers meet it: requests become deliveries, which the coordinator takes through their machines."""

"""The text that we write to a forge, and how a forge reads it. Nothing here does I/O."""

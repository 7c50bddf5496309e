"""The keys of submissions that have had no answer, kept on disk so that a later process can ask for it again."""

import contextlib
import secrets
import time
from pathlib import Path

KEPT_S = 3600  # After this the recorded result is old news, and the forge's present state should decide.


def key_for(file: Path) -> str:
    """The key in `file`, or a new one. On a read-only disk, only this process can repeat the submission under it."""
    with contextlib.suppress(OSError):
        if time.time() - file.stat().st_mtime < KEPT_S and (kept := file.read_text()):
            return kept
    key = f"auto-{secrets.token_hex(16)}"
    with contextlib.suppress(OSError):
        file.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
        file.parent.mkdir(0o700, exist_ok=True)
        file.write_text(key)
    return key


def forget(file: Path) -> None:
    with contextlib.suppress(OSError):
        file.unlink()

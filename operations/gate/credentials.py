"""The credentials in use, in the forms in which logs and tools print them."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from onceward.operations.gate.limits import CREDENTIAL_CHARACTERS_MIN

REDACTED = "[redacted]"


def spellings(credentials: Iterable[str]) -> tuple[str, ...]:
    """Every form of every credential, longest first, so that replacing one leaves no part of a longer one."""
    forms = {form for each in credentials if len(each) >= CREDENTIAL_CHARACTERS_MIN for form in _forms(each)}
    return tuple(sorted(forms, key=lambda form: (-len(form), form)))


def scrub(text: str, credentials: Iterable[str]) -> str:
    """Replace each of `credentials`, plain or encoded, wherever `text` has it."""
    for form in spellings(credentials):
        text = text.replace(form, REDACTED)
    return text


def _forms(credential: str) -> Iterator[str]:
    raw = credential.encode()
    yield from (credential, credential.upper(), quote(credential, safe=""), raw.hex())
    yield "\0".join(credential)  # UTF-16, as PowerShell writes logs.
    # Inside base64, such as Basic `user:token`, a credential starts at one of three alignments. Only the
    # characters that none of its neighbours' bits reach are certain.
    for before in range(3):
        first, last = -(-before * 8 // 6), (before + len(raw)) * 8 // 6
        for alphabet in (b"+/", b"-_"):
            yield b64encode(bytes(before) + raw, alphabet)[first:last].decode()

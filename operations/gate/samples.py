"""Tells the made-up secrets of tests and manuals from those that a service issued."""

import re
from collections.abc import Mapping

# Anyone can make one of these, and tests and manuals are full of them. A provider's token is never excused.
_KEYS = ("private-key", "jwt", "jwt-base64", "kubernetes-secret-yaml")
_PASSWORDS = ("generic-credential-uri", "mongodb-connection-string", "curl-auth-header", "curl-auth-user")

_SAMPLE_PATH = (
    r"(?i)(?:^|[/_.-])(?:tests?|testing|testdata|specs?|fixtures?|vectors|mocks?|examples?|samples?|docs?)(?:[/_.-]|$)"
)
_PLACEHOLDER = r"(?i)(?:\w+:)?(?:my|your)?[-_]?(?:pass(?:word|wd)?|pwd|secret)"
_NOBODYS_HOST = r"(?i)[\w-]+|127\.0\.0\.1|(?:.+\.)?example\.(?:com|org|net)|.+\.(?:test|example|invalid)"
_GENERATED_CHARACTERS_MIN = 16


def is_sample(rule: str, path: str, value: str, parts: Mapping[str, str]) -> bool:
    """`parts` are the named pieces of the match, such as a URL's host."""
    among_samples = re.search(_SAMPLE_PATH, path) is not None
    if rule not in _PASSWORDS:
        return among_samples and rule in _KEYS
    if re.fullmatch(_PLACEHOLDER, value):
        return True
    if value.isalpha() and value.islower() and re.fullmatch(_NOBODYS_HOST, parts.get("host", "")):
        return len(value) < _GENERATED_CHARACTERS_MIN
    return among_samples and not _looks_generated(value)


def _looks_generated(value: str) -> bool:
    return len(value) >= _GENERATED_CHARACTERS_MIN and len(re.findall(r"[0-9][A-Za-z]|[a-z][A-Z]", value)) > 2

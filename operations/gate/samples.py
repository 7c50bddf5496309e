"""Tells the made-up secrets of tests and manuals from those that a service issued."""

import re

# Anyone can make one of these, and tests and manuals are full of them. A provider's token is never excused.
_SELF_MADE = frozenset(
    {
        "private-key", "jwt", "jwt-base64", "generic-credential-uri", "mongodb-connection-string", "curl-auth-header",
        "curl-auth-user", "kubernetes-secret-yaml",
    }
)  # fmt: skip
_SAMPLE_PATH = (
    r"(?i)(?:^|[/_.-])(?:tests?|testing|testdata|specs?|fixtures?|vectors|mocks?|examples?|samples?|docs?)(?:[/_.-]|$)"
)


def is_sample(rule: str, path: str) -> bool:
    return rule in _SELF_MADE and re.search(_SAMPLE_PATH, path) is not None

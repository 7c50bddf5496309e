"""The proxy that the environment names for the forge, chosen once for both the API and Git."""

import contextlib
import urllib.request
from urllib.parse import urlsplit

from onceward.fsm.errors import UsageError


def proxy_for(url: str) -> str | None:
    """aiohttp's `trust_env` would find it too, but would also read ~/.netrc, in a thread, for every request."""
    forge, proxies = urlsplit(url), urllib.request.getproxies()
    named = proxies.get(forge.scheme) or proxies.get("all")
    port = forge.port or (443 if forge.scheme == "https" else 80)
    if not named or urllib.request.proxy_bypass(f"{forge.hostname}:{port}"):
        return None
    proxy = named if "://" in named else f"http://{named}"
    with contextlib.suppress(ValueError):
        parts = urlsplit(proxy)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return proxy
    raise UsageError(
        "bad_proxy",
        f"The proxy for the forge is not an HTTP proxy. Set {forge.scheme.upper()}_PROXY to one, "
        "or list the forge in NO_PROXY.",
    )

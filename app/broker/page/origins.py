"""Keeping other sites from reading the page, framing it or posting to it."""

import ipaddress

from aiohttp import web
from yarl import URL

from onceward.fsm.errors import UsageError

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; frame-ancestors 'none'; "
        "base-uri 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # Under `no-referrer`, browsers post our own forms with `Origin: null`.
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def require_ours(request: web.Request, public: URL | None) -> None:
    """`public` is the address under which a proxy offers the broker."""
    if not _is_our_host(request, public):
        message = "This page is not served under that name. Open the broker's own address, or set its --public-url."
        raise UsageError("unknown_host", message)
    if request.method == "POST":
        origins = {f"{request.scheme}://{request.host}", *([str(public.origin())] if public else [])}
        site = request.headers.get("Sec-Fetch-Site", "same-origin")  # Browsers send it only to https and loopback.
        if request.headers.get("Origin") not in origins or site != "same-origin":
            raise UsageError("cross_site", "That request came from another site, so nothing was done.")


def _is_our_host(request: web.Request, public: URL | None) -> bool:
    """Anyone can point a name of their own at this address (DNS rebinding). An IP address is nobody else's name."""
    try:
        host = request.url.host or ""
        if host != "localhost" and not (public and host == public.host):
            ipaddress.ip_address(host)
    except ValueError:
        return False
    return True

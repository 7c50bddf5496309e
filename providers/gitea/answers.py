"""What Gitea's answers mean. No message quotes a body: it may echo the token or private text."""

import re
import time
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus

import msgspec

from onceward.fsm.errors import Refusal
from onceward.providers.ports import NoResponse, Response

CHECK_URL = "Check GITEA_INSTANCE_URL, and that no login page or firewall stands in front of the API."

_SCOPE = "(?:read|write):(?:activitypub|admin|issue|misc|notification|organization|package|repository|user)"
_REQUIRED_SCOPE = re.compile(rf"required=\[({_SCOPE})")
_HELD_SCOPES = re.compile(r'token scope=([a-z:,-]+)"')
_REPOSITORY = re.compile(r"/api/v1/repos/([\w.-]{1,100}/[\w.-]{1,100})", re.ASCII)
_ORIGIN = re.compile(r"https?://[\w.:\[\]-]{1,255}(?=/|$)", re.ASCII)
_CACHE_HEADERS = ("cache-status", "cf-cache-status", "x-cache", "x-cache-status", "x-proxy-cache")
_CACHE_HIT = re.compile(r"(?<![a-z=])(hit|stale|updating)(?![a-z])", re.IGNORECASE)


class Futile(NoResponse):
    """A failed exchange that is not worth repeating at once. `advice` says what to mend."""

    def __init__(self, cause: str, advice: str, *, sent: bool, code: str = "forge_unreachable") -> None:
        super().__init__(cause, sent=sent)
        self.advice, self.code = advice, code


def status_line(status: int) -> str:
    """Such as "404 Not Found", in the standard's words and not the server's."""
    return next((f"{status} {known.phrase}" for known in HTTPStatus if known == status), str(status))


def is_json(response: Response) -> bool:
    return "json" in response.headers.get("content-type", "")


def is_absent(response: Response) -> bool:
    """Whether Gitea itself said 404. A gateway with no backend says so too, but not in JSON."""
    return response.status == 404 and is_json(response)


def is_cached(response: Response) -> bool:
    headers = response.headers
    return (
        response.status == 304
        or headers.get("age", "0") != "0"  # Some caches say 0 on a miss.
        or len(headers.get("x-varnish", "").split()) > 1  # A hit also names the request that filled the cache.
        or any(_CACHE_HIT.search(headers.get(name, "")) for name in _CACHE_HEADERS)
    )


def retry_after_s(response: Response) -> float | None:
    value = response.headers.get("retry-after", "")
    if re.fullmatch("[0-9]{1,9}", value):
        return float(value)
    try:
        date = parsedate_tz(value)
        return max(0.0, mktime_tz(date) - time.time()) if date else None
    except ValueError, OverflowError:
        return None


def required_scope(response: Response) -> str | None:
    return _in_scope_error(_REQUIRED_SCOPE, response)


def held_scopes(response: Response) -> list[str] | None:
    """The token's scopes, which Gitea lists when it refuses a request for lack of one."""
    listed = _in_scope_error(_HELD_SCOPES, response)
    return listed.split(",") if listed else None


def _in_scope_error(pattern: re.Pattern[str], response: Response) -> str | None:
    found = pattern.search(response.body.decode(errors="replace")) if response.status == 403 else None
    return found[1] if found else None


def scope_missing(scope: str) -> Refusal:
    return Refusal("scope_missing", f"The token lacks the scope {scope}. Set GITEA_TOKEN to a token that has it.")


def decode[T](path: str, response: Response, shape: type[T]) -> T:
    """The value in a successful answer. Any other answer raises the refusal that it stands for."""
    if response.status != 200:
        raise refusal(path, response)
    try:
        return msgspec.json.decode(response.body, type=shape)
    except ValueError, RecursionError:
        found = "JSON of an unexpected shape" if is_json(response) else "something other than JSON"
        raise Refusal("forge_unreadable", f"The forge answered {path} with {found}. {CHECK_URL}") from None


def refusal(path: str, response: Response) -> Refusal:
    status = response.status
    answered = f"The forge answered {path} with {status_line(status)}."
    if scope := required_scope(response):
        return scope_missing(scope)
    if status == 401:
        return Refusal(
            "credential_rejected",
            "The forge rejected the token: it is wrong, expired or revoked. Set GITEA_TOKEN to a valid one.",
        )
    if status == 403:
        return Refusal("not_permitted", f"{answered} Ask the repository's owner to give this account access.")
    if status == 204 or is_absent(response):  # 204 is for the id of an event that is not a comment.
        return Refusal(
            "not_found", f"The forge has nothing at {path}. Check the name or number, and this account's access."
        )
    if status == 429:
        wait_s = retry_after_s(response)
        return Refusal("rate_limited", f"{answered} Try again {f'in {wait_s:.0f} s' if wait_s else 'later'}.")
    if 300 <= status < 400:
        return _redirected(path, response.headers.get("location", ""))
    if status >= 500:
        return Refusal("forge_unreachable", f"{answered} Try again when it is back.")
    return Refusal("forge_unreadable", f"{answered} {CHECK_URL}")


def _redirected(path: str, location: str) -> Refusal:
    old, new = _REPOSITORY.search(path), _REPOSITORY.search(location)
    if old and new and old[1].lower() != new[1].lower():
        return Refusal(
            "repository_moved",
            f"The repository {old[1]} has moved to {new[1]}. Update the Git remote or --repo, and submit again.",
            lasting=True,
        )
    origin = _ORIGIN.match(location)
    where = origin[0] if origin else "another page"
    return Refusal("forge_unreadable", f"The forge redirects {path} to {where}, which is not followed. {CHECK_URL}")

"""Where a Git remote points, and whether that is the forge. Errors never quote a URL, which may hold a password."""

import re
from urllib.parse import unquote, urlsplit

from onceward.fsm.errors import UsageError
from onceward.fsm.values import Record

_DEFAULT_PORTS = {"http": 80, "https": 443, "ssh": 22, "git": 9418}
_SCP_FORM = re.compile(r"(?P<login>(?:[^/]*@)?(?:\[[^\]/]+\]|[^:/@\[]+)):(?!//)(?P<path>[^\\]*)")
_HOST = re.compile(r"[\w.:-]+")
_REPOSITORY = re.compile(r"\w[\w.-]{0,99}/(?!\.\.?\Z)[\w.-]{1,100}", re.ASCII)
# The rules of `git check-ref-format --branch`. Anything else could mean more than a name in a refspec.
BRANCH_NAME = (
    r"\A(?=.{1,255}\Z)(?!(?:HEAD|@)\Z|[-./]|refs/heads/)(?!.*(?:\.\.|/[./]|@\{|\.lock(?:/|\Z)|[./]\Z))"
    r"[^\x00-\x20\x7f~^:?*\[\\\ud800-\udfff]+\Z"
)


class RemoteAddress(Record, frozen=True):
    scheme: str  # http, https, ssh or git
    host: str  # In lower case.
    port: int
    path: str  # Without outer slashes or `.git`.

    def __str__(self) -> str:
        return f"{_origin(self.scheme, self.host, self.port)}/{self.path}"


def parse_remote(url: str) -> RemoteAddress:
    if scp := _SCP_FORM.fullmatch(url):
        url = f"ssh://{scp['login']}/{scp['path']}"
    address = _address(re.sub(r"(?i)\A(git\+ssh|ssh\+git):", "ssh:", url))
    if address is None:
        raise UsageError(
            "remote_unsupported",
            "The remote is a local path, or not a valid HTTP(S) or SSH address. "
            "Name the forge's remote with --remote, or add it with `git remote add`.",
        )
    return RemoteAddress(address.scheme, address.host, address.port, re.sub(r"(?i)/?\.git\Z", "", address.path))


def instance_url(text: str) -> str:
    """The forge's root, in the one spelling that intents and targets use."""
    text = text.strip()
    address = _address(text)
    if address is None or address.scheme not in ("http", "https"):
        problem = "is not a valid address that starts with https:// or http://"
    elif "@" in urlsplit(text).netloc:
        problem = "holds credentials, which belong in GITEA_TOKEN"
    elif re.search(r"[?#\s]", text):
        problem = "has a query, a fragment or a space"
    else:
        path = urlsplit(text).path.rstrip("/").removesuffix("/api/v1").rstrip("/")
        return _origin(address.scheme, address.host, address.port) + path
    raise UsageError(
        "instance_url_invalid",
        f"The forge's URL {problem}. Set GITEA_INSTANCE_URL to its home page, such as https://gitea.example.com.",
    )


def check_repository_name(text: str) -> str:
    if not _REPOSITORY.fullmatch(text):
        raise UsageError(
            "repository_invalid",
            "A repository is named OWNER/NAME, in letters, digits, '-', '_' and '.'. Check --repo and the remote.",
        )
    return text


def repository_of(address: RemoteAddress, instance_url: str) -> str:
    """The remote's `owner/name`. Whether the remote is on the forge at all is for `is_on` to say."""
    path = _below(address, parse_remote(instance_url)) or address.path
    return check_repository_name("/".join(path.split("/")[-2:]))


def is_on(address: RemoteAddress, instance_url: str, ssh_url: str) -> bool:
    """`ssh_url` is the one that the forge advertises for the repository, and is empty where SSH is off."""
    forge = parse_remote(instance_url)
    if address.scheme != "ssh":
        return _below(address, forge).count("/") == 1
    try:
        return address.host == forge.host or address.host == parse_remote(ssh_url).host
    except UsageError:
        return False


def _below(address: RemoteAddress, forge: RemoteAddress) -> str:
    """The part of the path under the forge's root, or nothing if the address is elsewhere."""
    root = f"{forge.path}/".lstrip("/")
    same_origin = (address.scheme, address.host, address.port) == (forge.scheme, forge.host, forge.port)
    return address.path[len(root) :] if same_origin and address.path.lower().startswith(root.lower()) else ""


def _address(url: str) -> RemoteAddress | None:
    try:
        parts = urlsplit(url)
        port = parts.port or _DEFAULT_PORTS[parts.scheme]
    except KeyError, ValueError:
        return None
    path = unquote(parts.path).strip("/")
    # An @ in the path is the tail of a password with a slash in it.
    if parts.scheme not in _DEFAULT_PORTS or not _HOST.fullmatch(parts.hostname or "") or "@" in path:
        return None
    return RemoteAddress(parts.scheme, parts.hostname or "", port, path) if path.isprintable() else None


def _origin(scheme: str, host: str, port: int) -> str:
    name = f"[{host}]" if ":" in host else host
    return f"{scheme}://{name}" if port == _DEFAULT_PORTS.get(scheme) else f"{scheme}://{name}:{port}"

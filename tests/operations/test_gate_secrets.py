"""Every secret here is made at run time, so that the repository holds nothing that looks like one."""

import base64
import random
import string
import subprocess
import sys
import zlib

import kingfisher_sdk
import msgspec
import pytest

from onceward.operations.gate import catalog, derive, secrets
from onceward.operations.gate.secrets import find_secrets

RANDOM = random.Random(4)
HEX = "0123456789abcdef"


def some(count, alphabet=string.ascii_letters + string.digits):
    return "".join(RANDOM.choices(alphabet, k=count))


def encoded(text):
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def pem(kind, lines=25):
    return "\n".join([f"-----BEGIN {kind}-----", *(some(64) for _ in range(lines)), f"-----END {kind}-----"])


def url(password, host, scheme="postgresql"):
    return f"{scheme}://app:{password}@{host}/main"


ISSUED = {
    "github-pat": f"ghp_{some(36)}",
    "github-fine-grained-pat": f"github_pat_{some(22)}_{some(59)}",
    "github-app-token": f"ghs_{some(36)}",
    "gitlab-pat": f"glpat-{some(20)}",
    "gitea-access-token": f"GITEA_TOKEN={some(40, HEX)}",
    "aws-access-token": f"id = AKIA{some(16, string.ascii_uppercase)}\naws_secret_access_key = {some(40)}",
    "gcp-api-key": f"key = 'AIza{some(35)}'",
    "azure-storage-account-key": f"AccountName=prodstore;AccountKey={some(86)}==;",
    "anthropic-api-key": f"sk-ant-api03-{some(93)}AA",
    "openai-api-key": f"sk-proj-{some(74)}T3BlbkFJ{some(74)}",
    "huggingface-access-token": f"hf_{some(34, string.ascii_letters)}",
    "slack-bot-token": f"xoxb-{some(12, string.digits)}-{some(13, string.digits)}-{some(24)}",
    "stripe-access-token": f"sk_live_{some(24)}",
    "sendgrid": f"SG.{some(22)}.{some(43)}",
    "npmjsaccesstoken": f"//registry.test/:_authToken=npm_{some(36)}",
    "pypi-upload-token": f"pypi-{encoded(chr(2) + chr(1) + chr(8) + 'pypi.org' + chr(2))[:15]}{some(150)}",
    "digitaloceanapikey": f"dop_v1_{some(64, HEX)}",
    "vault-service-token": f"hvs.{some(95)}",
    "datadog-api-key": f"DATADOG_API_KEY: {some(32, HEX)}",
    "generic-credential-uri": url(some(24), "db.corp.net"),
    "mongodb-connection-string": url(some(24), "main.corp.net", "mongodb+srv"),
}
ISSUED["aws-session-token"] = f"{ISSUED['aws-access-token']}\nAWS_SESSION_TOKEN={some(300)}"
SELF_MADE = [
    ("private-key", pem("RSA PRIVATE KEY")),
    ("private-key", pem("OPENSSH PRIVATE KEY", 6)),
    ("jwt", ".".join([encoded('{"alg":"HS256","typ":"JWT"}'), encoded('{"sub":"deploy","iat":1700000000}'), some(43)])),
    ("generic-credential-uri", url("sunshine", "db.corp.net")),
]


def found(text, path="app/settings.py"):
    return {secret.rule: secret.sample for secret in find_secrets(text.encode(), path)}


@pytest.mark.parametrize("path", ["app/settings.py", "tests/fixtures/a.json", "poetry.lock", "node_modules/a.min.js"])
@pytest.mark.parametrize("rule", ISSUED)
def test_a_token_that_a_service_issued_is_a_secret_in_any_file(rule, path):
    assert found(f"# settings\n{ISSUED[rule]}\n", path)[rule] is False


@pytest.mark.parametrize(("rule", "text"), SELF_MADE, ids=[rule for rule, _ in SELF_MADE])
def test_a_key_that_anyone_can_make_is_a_sample_only_among_tests_and_manuals(rule, text):
    assert found(text) == found(text, "src/contest/latest.py") == {rule: False}
    assert found(text, "tests/data/server.pem") == found(text, "docs/setup.md") == {rule: True}


@pytest.mark.parametrize(
    "text",
    [
        f'hash = "sha256:{some(64, HEX)}"',
        f'"integrity": "sha512-{some(86)}=="',
        f"golang.org/x/oauth2 v0.1.0 h1:{some(43)}=",
        "ghp_" + "x" * 36,
        "token = os.environ['GITEA_TOKEN']",
        url("pass", "proxy.corp.net", "http"),
        url("tiger", "localhost"),
        url("${PASSWORD}", "db.corp.net"),
        pem("CERTIFICATE"),
    ],
    ids=range(9),
)
def test_hashes_and_placeholders_are_no_secrets(text):
    assert all(found(text).values())


def test_a_comment_cannot_switch_the_search_off():
    assert found(ISSUED["github-pat"] + " # gitleaks:allow betterleaks:allow kingfisher:ignore")


@pytest.mark.parametrize("samples", [1, 390, 400, 480, 1000])
def test_samples_do_not_hide_a_secret_after_them(samples):
    text = f"{url('password', 'localhost')}\n" * samples + ISSUED["generic-credential-uri"]
    assert list(find_secrets(text.encode(), "a.py")) == [("generic-credential-uri", samples + 1, False)]


def test_a_key_too_long_to_confirm_is_reported():
    assert found(pem("PGP PRIVATE KEY BLOCK", 1000)) == {"private-key": False}


def test_kingfisher_never_sees_enough_text_for_its_time_to_grow_quadratically(monkeypatch):
    sizes, scan = [], kingfisher_sdk.Scanner.scan_input
    monkeypatch.setattr(
        kingfisher_sdk.Scanner, "scan_input", lambda self, source: sizes.append(len(source.data)) or scan(self, source)
    )
    assert found(pem("PRIVATE KEY", 2) + "abc KEY----- " * 8000)
    assert max(sizes) <= 24 * 1024


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        (r"(?i)\bGH[pO]_[a-z]{36}\z", {"ghp_", "gho_"}),
        (r"(?:alpha|beta\d+)x{0,3}", {"alpha", "beta"}),
        (r"(?:optional)?key", {"key"}),
        (r"[[:alnum:]]{9}ab", {"ab"}),
        (r"[^a]bc", {"bc"}),
        (r"(?:word|\d+)", {""}),
        (r"\pLword", {""}),
    ],
)
def test_keywords_are_only_what_every_match_must_hold(pattern, words):
    assert derive.keywords(pattern) == words


def test_every_rule_loads_and_none_can_reach_the_network():
    rules = catalog.load()
    assert len(rules) > 400
    definitions = [each for rule in rules for each in msgspec.json.decode(zlib.decompress(rule.definition))["rules"]]
    assert not any({"validation", "revocation"} & each.keys() for each in definitions)
    unique = {"rules": list({each["id"]: each for each in definitions}.values())}
    scanner = secrets._scanner(zlib.compress(msgspec.json.encode(unique)))
    assert len(scanner.rules) == len(unique["rules"])


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b.replace(b"ghp_", b"xxx_")])
def test_a_damaged_cache_is_derived_again(damage, tmp_path, monkeypatch):
    rules, derived = catalog.load(), []
    (tmp_path / "unwritable").touch()
    monkeypatch.setattr(catalog, "_folders", lambda: [tmp_path / "unwritable", tmp_path / "cache"])
    monkeypatch.setattr(catalog, "derive", lambda: derived.append(1) or rules)
    assert (catalog.load(), catalog.load(), len(derived)) == (rules, rules, 1)
    [stored] = (tmp_path / "cache").iterdir()
    stored.write_bytes(damage(stored.read_bytes()))
    assert (catalog.load(), len(derived)) == (rules, 2)


def test_ordinary_text_imports_neither_kingfisher_nor_a_markdown_parser():
    catalog.load()
    script = """
import sys
from onceward.operations.gate import Gate
assert Gate("a/b").review_text("body", "Fixes #1 by reading the GitHub token from a file.")
assert not {"kingfisher_sdk", "pyromark"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_rule_is_not_named_for_a_match_of_a_rule_that_it_depends_on():
    assert found(ISSUED["aws-access-token"] + "\nAWS_SESSION_TOKEN=").keys() == {"aws-access-token"}

"""Paths whose change needs an approver's attention, matched in the manner of `.gitignore`."""

import unicodedata
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

DEFAULT_PROTECTED_PATHS = (
    # What CI runs, with the repository's secrets at hand.
    ".gitea/workflows/", ".gitea/actions/", ".github/workflows/", ".github/actions/", ".forgejo/workflows/",
    ".forgejo/actions/", "/.gitlab-ci.yml", "/.drone.yml", "/.woodpecker/", "/.woodpecker.yml", "/.woodpecker.yaml",
    "/.circleci/", "/.buildkite/", "/.travis.yml", "/azure-pipelines.yml", "/bitbucket-pipelines.yml", "Jenkinsfile",
    # Who must review.
    "CODEOWNERS",
    # What the next agent is told, or runs.
    "AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md", ".claude/", ".codex/", ".cursor/",
    ".gemini/", ".windsurf/", ".cursorrules", ".windsurfrules", ".clinerules", ".mcp.json",
    ".github/copilot-instructions.md", ".github/instructions/",
)  # fmt: skip


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Whether a path is protected. The last pattern that matches decides, and `!` makes an exception."""
    rules = [(not each.startswith("!"), _segments(each.removeprefix("!"))) for each in reversed(patterns) if each]

    def is_protected(path: str) -> bool:
        names = _names(path)
        return next((protects for protects, segments in rules if _matches(segments, names)), False)

    return is_protected


def _names(path: str) -> list[str]:
    """The names as macOS or Windows would resolve them, where `Agents.MD.` opens `AGENTS.md`."""
    if not path.isascii():
        path = "".join(each for each in unicodedata.normalize("NFKC", path) if unicodedata.category(each) != "Cf")
    return [name.rstrip(". ") for name in path.casefold().replace("\\", "/").split("/") if name.rstrip(". ")]


def _segments(pattern: str) -> list[str]:
    anchored = "/" in pattern.rstrip("/")
    return _names(pattern) if anchored else ["**", *_names(pattern)]


def _matches(segments: list[str], names: list[str]) -> bool:
    if names == segments[: len(names)]:
        return True  # A link or a submodule in place of a parent folder replaces all that is in it.
    reached = [0]  # How many names the segments so far can have consumed, in rising order.
    for segment in segments:
        if segment == "**":
            reached = list(range(reached[0], len(names) + 1))
        else:
            reached = [at + 1 for at in reached if at < len(names) and _name_matches(names[at], segment)]
        if not reached:
            return False
    return True  # Names that are left over lie inside a folder that matched.


def _name_matches(name: str, segment: str) -> bool:
    # fnmatch compiles a pattern for each segment, which a short-lived command would feel.
    return fnmatchcase(name, segment) if "*" in segment or "?" in segment or "[" in segment else name == segment

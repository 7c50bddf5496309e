"""Runs the gate over released source archives, each file as a commit of its own, and lists what it would stop.

    python benchmarks/false_alarms.py [--compare] ARCHIVE.tar.gz...

Released source is taken to hold no live secret, so each finding about a file's content counts as a false alarm.
`--compare` also runs Kingfisher's whole catalog over each file, and fails if the gate's prefilter lost a match.
"""

import argparse
import sys
import tarfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from kingfisher_sdk import Rules, ScanInput, Scanner

from onceward.operations.gate import Gate
from onceward.operations.gate.secrets import find_secrets
from onceward.providers.ports import Change, Commit

COMMIT = Commit("0" * 40, "Benchmark", "Add a file")
GIT_BINARY_PROBE_BYTES = 8000


def changes(archive: Path) -> Iterator[Change]:
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.isfile() and (file := tar.extractfile(member)):
                content = file.read()
                binary = b"\0" in content[:GIT_BINARY_PROBE_BYTES]
                text = b"" if binary else content
                yield Change(member.name.partition("/")[2], "added", len(content), binary, text, text.count(b"\n"), 0)


def measure(archive: Path, whole_catalog: Scanner | None) -> Counter[str]:
    gate = Gate("owner/name")
    counts: Counter[str] = Counter()
    for change in changes(archive):
        started = time.process_time_ns()
        findings = gate.review_commits(iter([(COMMIT, iter([change]))])).findings
        counts.update(files=1, text_bytes=len(change.added_text), cpu_ns=time.process_time_ns() - started)
        counts.update({finding.code for finding in findings})
        for finding in findings:
            if finding.severity != "note" and finding.code != "protected-path":
                print(f"  {finding.name}: {finding.message}")
        if whole_catalog:
            found = whole_catalog.scan_input(ScanInput(path=change.path, data=change.added_text))
            theirs = {each.rule_id for each in found if each.visible}
            ours = {secret.rule for secret in find_secrets(change.added_text, change.path)}
            counts["kingfisher"] += bool(theirs)
            counts["lost"] += sum(not any(name in rule for name in ours) for rule in theirs)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("archives", nargs="+", type=Path)
    parser.add_argument("--compare", action="store_true")
    arguments = parser.parse_args()
    whole_catalog = Scanner(Rules(cache=False), base64=False) if arguments.compare else None
    total: Counter[str] = Counter()
    for archive in arguments.archives:
        counts = measure(archive, whole_catalog)
        print(archive.name, dict(sorted(counts.items())))
        total.update(counts)
    print("total", dict(sorted(total.items())))
    return 1 if total["lost"] else 0


if __name__ == "__main__":
    sys.exit(main())

"""What the input gate and the verifiers report."""

from typing import Literal

import msgspec

from onceward.fsm.values import Record

Severity = Literal["note", "review", "refuse", "mismatch"]

# A verifier uses one of these codes when our write is not there. Any other mismatch means that it is there, but wrong.
NOT_OBSERVED = "not_observed"
DIVERGED = "diverged"


class Finding(Record, frozen=True, omit_defaults=True):
    """One observation. The gate gives `note`, `review` and `refuse`; a verifier gives `note` and `mismatch`.

    `code`, `message` and `path` are public, so they quote no submitted text. `path` names a file, an input such as
    `body`, or the field of a readback that differs. `detail` is for the approver's preview alone.
    """

    code: str
    severity: Severity
    message: str
    path: str | None = None
    detail: str | None = None

    @property
    def name(self) -> str:
        """What an approver passes to `--allow` for this finding and no other path's."""
        return self.code if self.path is None else f"{self.code}:{self.path}"

    def public(self) -> Finding:
        return msgspec.structs.replace(self, detail=None)


def mismatch(code: str, message: str, path: str | None = None) -> Finding:
    return Finding(code, "mismatch", message, path)

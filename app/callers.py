"""Who is asking, and what they may see."""

from dataclasses import dataclass

from onceward.fsm.errors import UsageError
from onceward.fsm.journal.grants import Grant
from onceward.fsm.records import Operation, Scope


@dataclass(frozen=True)
class Caller:
    """With no grant, this is the journal's owner, who holds the token and approves for itself."""

    name: str
    grant: Grant | None = None

    @property
    def role(self) -> str:
        return self.grant.role if self.grant else "owner"

    @property
    def grant_id(self) -> str | None:
        return self.grant.id if self.grant else None

    @property
    def scope(self) -> Scope:
        """It follows from the credential alone."""
        if self.grant is None:
            return Scope("direct", self.name, "*", self.role)
        return Scope("broker", self.name, ",".join(sorted(self.grant.repositories)), self.role)

    @property
    def approves(self) -> bool:
        return self.role in ("owner", "approver")

    def covers(self, repository: str | None) -> bool:
        return self.grant is None or self.grant.covers_repository(repository)

    def covers_all_of(self, operation: Operation) -> bool:
        """Its repository, and the fork that its commits are for."""
        proposal = operation.proposal
        return proposal is not None and self.covers(proposal.repository) and self.covers(proposal.head_repository)

    def sees(self, operation: Operation) -> bool:
        repository = operation.proposal.repository if operation.proposal else None
        return operation.scope == self.scope or (self.approves and self.covers(repository))

    def require(self, action: str, *roles: str) -> None:
        if self.role not in ("owner", *roles):
            wanted = " or ".join(f"the {role} role" for role in roles) or "direct access to the journal"
            raise UsageError("not_permitted", f"{self.name} is a {self.role}, and to {action} takes {wanted}.")

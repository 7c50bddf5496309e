"""The states that operations pass, as they pass them."""

from onceward.fsm.states import IN_FLIGHT, OUTCOMES, State
from onceward.results import Progress
from onceward.terminal import ERASE_LINE, Screen, visible


class Trail:
    """An operation gets a line once it is under way. Until then a passing remark says what is going on."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._open_for: str | None = None
        self._has_remark = False

    def show(self, progress: Progress) -> None:
        screen, state = self._screen, progress.state
        if progress.commits_reviewed is not None:
            self.remark(f"Reviewed {progress.commits_reviewed:,} commits")
        elif progress.id and progress.id == self._open_for:
            screen.write(screen.style(f" {screen.symbol('→')} {state}", dim=True))
            if state in OUTCOMES:
                self.end()
        elif state is State.PREFLIGHTED or state in IN_FLIGHT:
            self.end()
            screen.write(screen.style(f"  {visible(progress.kind):10} {state}", dim=True))
            self._open_for = progress.id
        elif state is State.APPROVED:
            self.remark("Approved. Checking the forge afresh")

    def remark(self, text: str) -> None:
        if self._screen.can_redraw and self._open_for is None:
            self._screen.write(ERASE_LINE + self._screen.style(f"{text}...", dim=True))
            self._has_remark = True

    def end(self) -> None:
        """Leave the cursor at the start of an empty line."""
        if self._open_for or self._has_remark:
            self._screen.write("\n" if self._open_for else ERASE_LINE)
        self._open_for, self._has_remark = None, False

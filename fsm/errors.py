"""What can go wrong. Every message names the cause and the next step, and holds no token or private text."""


class OncewardError(Exception):
    """An error with a stable `code` for programs and a `message` for people."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self) -> str:
        return self.message


class UsageError(OncewardError):
    """Bad usage or input, an unknown id, or something that the caller may not do."""


class JournalError(OncewardError):
    """The journal cannot be read or written."""


class Refusal(OncewardError):
    """A reason to stop an operation. Machines turn it into `blocked` or `partial`, so callers meet it as a result.

    `lasting` says that no repair can make this same intent pass, which rules out `resume`. `next` is a command to run.
    """

    def __init__(self, code: str, message: str, *, lasting: bool = False, next: str | None = None) -> None:
        super().__init__(code, message)
        self.lasting, self.next = lasting, next

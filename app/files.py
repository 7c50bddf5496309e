"""Reading the small text files that settings come from."""

from pathlib import Path

from onceward.fsm.errors import UsageError

FILE_BYTES_MAX = 1024 * 1024


def is_absent(path: Path) -> bool:
    """Whether it is certain that there is no file. Behind a closed folder or a broken link, one may be meant."""
    for each in (path, *path.parents):
        try:
            each.stat()
        except FileNotFoundError, NotADirectoryError:
            if each.is_symlink():
                return False
        except OSError:
            return False
        else:
            return each != path
    return True


def read_text(path: Path, code: str) -> str:
    """Errors name the path, and never quote the file, which may hold a token."""
    try:
        with path.open("rb") as file:
            data = file.read(FILE_BYTES_MAX + 1)
    except OSError as error:
        dangles = isinstance(error, FileNotFoundError) and not is_absent(path)
        cause = "a link on the way leads nowhere" if dangles else error.strerror
        raise UsageError(code, f"{path} cannot be read: {cause}. Check the path and its permissions.") from None
    if len(data) > FILE_BYTES_MAX:
        raise UsageError(code, f"{path} is over {FILE_BYTES_MAX:,} bytes. Check that it is the right file.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(code, f"{path} is not UTF-8 text. Save it as UTF-8.") from None

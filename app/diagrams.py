"""Writing the machines' diagrams to a folder."""

from pathlib import Path

from onceward.fsm import diagram
from onceward.fsm.errors import UsageError
from onceward.operations.registry import OPERATIONS


def write(folder: Path) -> list[Path]:
    """Write an index and one page per machine. Returns the files."""
    machines = [operation.machine for operation in OPERATIONS.values()]
    pages = {folder / "README.md": diagram.index(machines)}
    pages |= {folder / f"{machine.name}.md": diagram.page(machine) for machine in machines}
    try:
        for path in pages:
            if path.exists() and not path.read_bytes().startswith(diagram.GENERATED.encode()):
                raise UsageError("file_exists", f"{path} is not a generated diagram. Move it, or name another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in pages.items():
            path.write_text(text, newline="\n")
    except OSError as error:
        raise UsageError("file_unwritable", f"Cannot write to {folder}: {error.strerror}. Name another.") from None
    return list(pages)

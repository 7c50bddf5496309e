"""The programs that the lab runs: the user's own, or else conda-forge's, installed once into the user's cache."""

import asyncio
import fcntl
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import platformdirs

from onceward.fsm.errors import UsageError

# Program: the conda-forge package that has it.
PACKAGES = {
    "gitea": "gitea=1.25.5",
    "git-lfs": "git-lfs=3",
    "initdb": "postgresql=17",
    "tea": "tea",
}


def find(name: str) -> Path:
    """The program named by `$GITEA_BIN` (`$TEA_BIN`, `$GIT_LFS_BIN`, `$INITDB_BIN`), on PATH, or from conda-forge.

    Its companions, such as `pg_ctl` for `initdb`, are in the same folder. The first install blocks for a while.
    """
    variable = f"{name.upper().replace('-', '_')}_BIN"
    chosen = os.environ.get(variable)
    if found := shutil.which(chosen or name):
        return Path(found).absolute()
    if chosen:
        raise UsageError("program_missing", f"{variable} is {chosen!r}, which is not a program. Correct or unset it.")

    prefix = platformdirs.user_cache_path("onceward") / "programs" / PACKAGES[name].replace("=", "-")
    prefix.mkdir(parents=True, exist_ok=True)
    complete = prefix / ".complete"  # An interrupted install can leave the program without its libraries.
    with (prefix / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            install(name, prefix, variable)
            complete.touch()
    return prefix / "bin" / name


def install(name: str, prefix: Path, variable: str) -> None:
    with ThreadPoolExecutor(1) as thread:  # The caller's thread may have an event loop of its own.
        thread.submit(asyncio.run, _install(name, prefix, variable)).result()


async def _install(name: str, prefix: Path, variable: str) -> None:
    try:
        import rattler
    except ImportError:
        raise UsageError(
            "program_missing",
            f"{name} is not on PATH. Install the demo extra (pip install 'onceward[demo]') to have it fetched "
            f"from conda-forge, or set {variable} to your own.",
        ) from None
    try:
        records = await rattler.solve(
            ["conda-forge"], [PACKAGES[name]], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=False)
    except Exception as error:  # Rattler's errors share no narrower base.
        raise UsageError(
            "program_missing",
            f"Could not install {name} from conda-forge: {error}. Check the network, or set {variable} to your own.",
        ) from None

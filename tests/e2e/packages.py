"""Build and install the tap as its users do, outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from uv import find_uv_bin

from tests.support.process import Run

REPOSITORY = Path(__file__).parents[2]
TIMEOUT_SECONDS = 300
# A developer's own settings, credentials and virtual environment must not reach a test.
_NOT_INHERITED = ("AWS_", "MELTANO_", "PG", "TAP_", "TARGET_", "UV_PROJECT", "VIRTUAL_ENV")


def clean_environment(extra=None):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)}
    # Without bytecode, every start of a plugin would compile its imports again.
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)
    return {
        **inherited,
        "AWS_EC2_METADATA_DISABLED": "true",
        "MELTANO_CLI_DISABLE_VERSION_CHECK": "true",
        "MELTANO_SEND_ANONYMOUS_USAGE_STATS": "false",
        # Not an HTTP address, so a request to the Hub fails its test.
        "MELTANO_HUB_URL": "file:///no-hub",
        "NO_COLOR": "1",
        "UV_PYTHON": sys.executable,
        **(extra or {}),
    }


def run(*command, cwd, env=None, stdin=subprocess.DEVNULL):
    finished = subprocess.run(
        command,
        cwd=cwd,
        env=clean_environment(env),
        stdin=stdin,
        capture_output=True,
        encoding="utf-8",
        timeout=TIMEOUT_SECONDS,
        check=False,
    )
    return Run(finished.returncode, finished.stdout, finished.stderr)


def uv(*arguments, cwd):
    return run(find_uv_bin(), *arguments, cwd=cwd).ok()


def build_wheel(folder):
    """Build by way of the source archive, as a release does."""
    uv("build", "--out-dir", folder, cwd=REPOSITORY)
    (wheel,) = folder.glob("*.whl")
    return wheel


def install(folder, *requirements):
    """Make a virtual environment of these requirements, and return its folder of programs."""
    folder.mkdir(exist_ok=True)
    uv("venv", "venv", cwd=folder)
    uv("pip", "install", "--python", folder / "venv", *requirements, cwd=folder)
    borrow_bytecode(folder / "venv")
    return folder / "venv" / "bin"


def borrow_bytecode(venv):
    """Spare a new environment the seconds of compiling packages that this one has too.

    Python compiles a file anyway unless its size and time match, as they do from uv's cache.
    """
    (theirs,) = venv.glob("lib/*/site-packages")
    ours = Path(sysconfig.get_path("purelib"))
    for folder, _, _ in list(os.walk(theirs)):
        compiled = ours / Path(folder).relative_to(theirs) / "__pycache__"
        if compiled.is_dir() and not (links := Path(folder, "__pycache__")).exists():
            links.mkdir()
            for file in compiled.iterdir():
                (links / file.name).symlink_to(file)


def clone_work_tree(folder):
    """A new repository of what a clone would hold if the work tree were committed."""
    listed = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=REPOSITORY).ok()
    for name in listed.stdout.split("\0"):
        if (REPOSITORY / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name)
    author = ("-c", "user.name=tests", "-c", "user.email=tests@example.invalid")
    for command in (("init",), ("add", "."), (*author, "commit", "--no-gpg-sign", "-m", "Copy")):
        run("git", *command, cwd=folder).ok()
    return folder

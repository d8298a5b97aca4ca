"""Virtual environments for emulators and their clients, which may be kept between runs."""

import hashlib
import os
import shutil
import sys
from pathlib import Path

from filelock import FileLock

from tests.e2e.packages import uv

CACHE_VARIABLE = "TESTS_ENVIRONMENT_CACHE"


def installed(once, *requirements, python=sys.executable):
    """Install these requirements in an environment of their own, and return its `bin` folder.

    The environment ends with the run, unless TESTS_ENVIRONMENT_CACHE names a folder to keep it
    in. A kept environment is found by its requirements and never updated, so do not use this for
    the tap's own wheel.
    """
    cache = Path(os.environ.get(CACHE_VARIABLE) or once.folder / "environments").resolve()
    cache.mkdir(parents=True, exist_ok=True)
    key = "\n".join([sys.version if python == sys.executable else python, *map(str, requirements)])
    venv = cache / hashlib.sha256(key.encode()).hexdigest()[:16]
    finished = venv / "requirements.txt"
    with FileLock(venv.with_suffix(".lock")):
        if not finished.exists():
            shutil.rmtree(venv, ignore_errors=True)
            uv("venv", "--python", python, venv, cwd=cache)
            uv("pip", "install", "--python", venv, *requirements, cwd=cache)
            finished.write_text("\n".join(map(str, requirements)))
    return venv / "bin"

"""Finding the programs that tests need.

promtool = find_program("promtool", package="prometheus")
library = find_program("/usr/lib/*/faketime/libfaketimeMT.so.1", package="libfaketime")
"""

import glob
import os
import shutil
import sys
from typing import NoReturn


def find_program(*candidates: str, package: str) -> str:
    """The path of the first candidate found: a program's name, or an absolute glob pattern."""
    search_path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/usr/local/sbin"])
    for candidate in candidates:
        if os.path.isabs(candidate):
            found = max(glob.glob(candidate), default=None)
        else:
            found = shutil.which(candidate, path=search_path)
        if found:
            return found
    return missing(f"{candidates[0]} was not found. Install it: apt-get install {package}")


def missing(message: str) -> NoReturn:
    """Skip the test; but fail in CI and outside pytest, where a skip would go unseen."""
    if os.environ.get("CI") or "PYTEST_VERSION" not in os.environ:
        raise RuntimeError(message)
    sys.modules["pytest"].skip(message)

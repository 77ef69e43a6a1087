"""The location of the store."""

import os
from pathlib import Path


def get_home_directory() -> Path:
    """Return the absolute path of the store: $COTLEN_HOME, by default ~/.cotlen."""
    return Path(os.environ.get("COTLEN_HOME") or Path.home() / ".cotlen").absolute()

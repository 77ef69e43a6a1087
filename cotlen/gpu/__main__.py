"""The process of one item: `python -m cotlen.gpu ITEM DIRECTORY PROFILE`."""

import sys
from pathlib import Path

from cotlen.gpu.items import run_item
from cotlen.studies.profiles import parse_profile

if __name__ == "__main__":
    name, directory, profile = sys.argv[1:]
    run_item(name, Path(directory), parse_profile(profile))

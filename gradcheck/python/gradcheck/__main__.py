"""Runs the gradcheck command that lies beside the extension module."""

import os
import sys
from pathlib import Path
from typing import NoReturn

from gradcheck import _core


def main() -> NoReturn:
    os.execv(Path(_core.__file__).parent / "bin" / "gradcheck", ["gradcheck", *sys.argv[1:]])


if __name__ == "__main__":
    main()

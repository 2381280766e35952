"""The gradcheck command, which here takes Python files as plug-ins too."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from gradcheck import _core, _plugin


def main() -> NoReturn:
    arguments = sys.argv[1:]
    # The program that lies beside the extension module starts its workers sooner.
    if not any(argument.endswith(".py") for argument in arguments):
        os.execv(Path(_core.__file__).parent / "bin" / "gradcheck", ["gradcheck", *arguments])
    # JAX would take most of a GPU's memory in each process, and leave none to the next.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.stdout = sys.stderr  # What a plug-in prints must not end up in a report.
    sys.exit(_core.main(arguments, [sys.executable, "-m", "gradcheck"], _plugin.load))


if __name__ == "__main__":
    main()

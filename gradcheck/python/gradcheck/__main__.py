"""The gradcheck command, which here takes Python files as plug-ins too."""

import os
import signal
import sys
from functools import partial
from pathlib import Path
from typing import NoReturn

from gradcheck import _core, _plugin, _script


def main() -> NoReturn:
    arguments = sys.argv[1:]
    run = partial(_core.main, arguments, [sys.executable, "-m", "gradcheck"], _plugin.load)
    if arguments[:1] == ["audit"]:
        status = run(_script.audit)
        _script.wait_for_other_ranks()
        sys.exit(status)
    # The program that lies beside the extension module starts its workers sooner.
    if not any(argument.endswith(".py") for argument in arguments):
        os.execv(Path(_core.__file__).parent / "bin" / "gradcheck", ["gradcheck", *arguments])
    # JAX would take most of a GPU's memory in each process, and leave none to the next.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.stdout = sys.stderr  # What a plug-in prints must not end up in a report.
    sys.exit(run(_script.audit))


if __name__ == "__main__":
    main()

"""Writes the tensors at which an audited op fails, and a test that checks it there."""

import hashlib
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gradcheck import _launches, _result
from gradcheck._audit import OpResult

FORMAT = 1
_TEST = '''"""Fails until the op is mended. An audit saved its call beside this file."""

import sys
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import gradcheck


def test_{name}():
{finding}
    gradcheck.{front}.replay(op, Path(__file__).with_suffix({suffix!r})).require_pass()
'''


class Address(NamedTuple):
    """Where another process finds an op."""

    module: str
    attribute: str


def require_format(saved: object, path: object) -> None:
    if not isinstance(saved, dict) or "format" not in saved:
        raise ValueError(f"{path} is no call that an audit saved")
    if saved["format"] > FORMAT:
        raise ValueError(f"{path} has format {saved['format']}, which needs a later gradcheck")


def with_test_file(
    result: OpResult,
    folder: Path,
    front: str,
    suffix: str,
    address: Address | None,
    serialised: Callable[[], bytes],
) -> OpResult:
    """The files are named after their contents, and none is replaced."""
    name = re.sub(r"\W", "_", result.op, flags=re.ASCII)[:64]
    try:
        call = serialised()
        test = _TEST.format(name=name, finding=_finding(address), front=front, suffix=suffix)
        path = folder / f"test_{name}_{hashlib.sha256(call + test.encode()).hexdigest()[:8]}.py"
        folder.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            path.with_suffix(suffix).write_bytes(call)
            path.write_text(test, encoding="utf-8")
    except Exception as exception:  # It must not cost the verdict.
        return _result.with_remark(result, f"its call could not be saved: {exception}")
    return replace(result, test_file=path)


def _finding(address: Address | None) -> str:
    """The lines that set `op`."""
    module = sys.modules.get(address.module) if address else None
    file = getattr(module, "__file__", None)
    if not address or not file or "<" in address.attribute:
        return "    op = None  # It has no name to import it by, so put the op here."
    path = Path(file).resolve()
    spec = getattr(module, "__spec__", None)
    name = spec.name if spec else path.stem
    root = path.parents[name.count(".") + (path.stem == "__init__")]
    lines = ["gradcheck.triton.use_interpreter()"] * _launches.is_interpreted()
    lines += [f"sys.path.insert(0, {str(root)!r})", f"module = import_module({name!r})"]
    if address.attribute.startswith("ops."):  # That module has registered it.
        lines.append('module = import_module("torch")')
    lines.append(f"op = attrgetter({address.attribute!r})(module)")
    return "\n".join(f"    {line}" for line in lines)

"""gradcheck.triton.use_interpreter."""

import dataclasses
import functools
import importlib
import os
import warnings

from gradcheck import _launches

OLDEST, NEWEST = (3, 2), (3, 9)
_SUPPORTED = "gradcheck knows the interpreters of Triton {}.{} to {}.{}".format(*OLDEST, *NEWEST)


@functools.cache
def use_interpreter() -> None:
    """From now on, this process runs each Triton kernel on the CPU. It rounds as a GPU does, and
    computes in f64 if it is given an f64 tensor. Call this before any kernel is defined.

    Raises RuntimeError for a version of Triton whose interpreter cannot be repaired.
    """
    os.environ["TRITON_INTERPRET"] = "1"
    try:
        version = importlib.import_module("triton").__version__
        importlib.import_module("ml_dtypes")
    except ModuleNotFoundError as missing:
        raise ModuleNotFoundError(f"{missing}; install gradcheck[triton]") from None
    release = tuple(map(int, version.split(".")[:2]))
    if release < OLDEST:
        raise RuntimeError(f"{_SUPPORTED}, and this is {version}")
    try:
        _repair()
        importlib.import_module("gradcheck.triton._trial").require_right_results()
    except Exception as misfit:
        raise RuntimeError(
            f"{_SUPPORTED}, and that of {version} does not fit: {misfit}"
        ) from misfit
    if release > NEWEST:
        warnings.warn(f"{_SUPPORTED}; that of {version} passed only a short trial", stacklevel=2)
    _launches.note_repair()


def _repair() -> None:
    from triton.runtime import autotuner, interpreter, jit

    from gradcheck import _autotuning
    from gradcheck.triton import _builder, _driver, _formats, _language, _launch

    builder = interpreter.interpreter_builder
    # Under another name, one of these would be left as it is.
    overridden = {name for name in vars(_builder.Builder) if not name.startswith("_")}
    present = {*dir(builder), *dir(interpreter), "get_bf16"}
    if missing := (overridden | {"_get_np_dtype"}) - present:
        raise AttributeError(f"it has no {', '.join(sorted(missing))}")
    builder.__class__ = _builder.Builder
    # The compiler too looks for overflows only when it is told to debug.
    builder.options = dataclasses.replace(builder.options, sanitize_overflow=False)
    interpreter._get_np_dtype = _formats.held_as
    interpreter._validate_np_data_size = lambda *_: True
    _language.interpret_language()

    for kernel in (interpreter.InterpretedFunction, jit.JITFunction):
        # Triton 3.2 gives each kernel a run() of its own, which a property hides.
        kernel.run = property(lambda self: functools.partial(_launch.launch, self), lambda *_: None)
        kernel.__getitem__ = jit.KernelInterface.__getitem__
        kernel.__call__ = _launch.call
    autotuner.Autotuner.run = _autotuning.run_chosen_config
    _driver.stand_in_if_missing()

"""gradcheck.jax.check, and the replacement for jax.test_util.check_grads."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from gradcheck import _progress, _result, _seeding, _subject
from gradcheck._options import Config, ConfigLike, Domains, Options, Reference
from gradcheck._result import Result
from gradcheck.jax import _flat
from gradcheck.jax._flat import Flat
from gradcheck.jax._subject import JaxSubject

_OF_DERIVATIVES = ("NumericalConsistency", "Finiteness", "ShapeConsistency")
# What check_grads takes for a tolerance that is left out beside one that is given.
_JAX_TOLERANCES = {
    "float64": 1e-5,
    "float32": 2e-3,
    "float16": 1e-2,
    "bfloat16": 1e-1,
    "complex128": 1e-5,
    "complex64": 1e-3,
}
_Tolerance: TypeAlias = float | Mapping[Any, float] | None


def check(
    fn: Callable[..., Any],
    args: Any,
    reference: Reference = None,
    order: int = 1,
    modes: Iterable[str] = ("rev",),
    seed: int = 0,
    properties: Iterable[str] | None = None,
    domains: Domains = None,
    upstream: Any = None,
    config: ConfigLike = None,
    surrogate: Callable[..., Any] | None = None,
) -> Result:
    """Checks the derivatives of `fn(*args)`, in the arrays' own dtype and on their device.

    `args` is a tuple or list of pytrees, or one array. Each floating-point or complex array in it
    is checked, and any other leaf is passed on. The keywords are those of gradcheck.torch.check.
    At order 2, each mode is applied to each mode's derivative.
    """
    options = Options.parse(
        reference, order, modes, seed, properties, domains, upstream, config, surrogate
    )
    return check_with(fn, args, options)


def check_with(fn: Callable[..., Any], args: Any, options: Options) -> Result:
    order, seed = options.order, options.seed
    flat = _flat.of_call(fn, args)
    with _progress.timed(flat.name, options.config.time_limit), _seeding.preserved():
        try:
            subject = JaxSubject(flat, seed)
            results = [_check_with_primals(subject, options)]
            if order == 2 and results[0].passed:
                second = replace(
                    options,
                    order=1,
                    reference=None,
                    surrogate=None,
                    upstream=None,
                    properties=_OF_DERIVATIVES,
                )
                if "fwd" in options.modes:
                    results.append(
                        _subject.check(JaxSubject(subject.derivative("fwd"), seed), second)
                    )
                # SecondOrder was reverse over reverse.
                if len(set(options.modes)) == 2:
                    gradient = JaxSubject(subject.derivative("rev"), seed)
                    results.append(_subject.check(gradient, replace(second, modes=("fwd",))))
        except _subject.FunctionRaised as raised:
            return raised.result
    return _result.combined(results)


def check_grads(
    f: Callable[..., Any],
    args: Sequence[Any],
    order: int,
    modes: Sequence[str] = ("fwd", "rev"),
    atol: _Tolerance = None,
    rtol: _Tolerance = None,
    eps: float | None = None,
) -> None:
    """As jax.test_util.check_grads, in any dtype. A tolerance or step applies only if it is given.

    Raises AssertionError unless every check passes. The mode "lin" is refused.
    """
    __tracebackhide__ = True
    if "lin" in modes:
        raise NotImplementedError("modes: 'lin' is not supported; use jax.test_util's own for it")
    flat = _flat.of_call(f, tuple(args), with_scalars=True)
    config = Config(step=abs(eps) if eps else None)
    options = replace(
        Options.parse(None, 1, modes, 0, None, None, None, config), properties=_OF_DERIVATIVES
    )
    pending: list[tuple[Flat, int]] = [(flat, order)]
    with _progress.timed(flat.name, None), _seeding.preserved():
        for flat, orders_left in pending:
            try:
                subject = JaxSubject(flat, options.seed)
                tolerances = _tolerances(flat, subject, atol=atol, rtol=rtol)
                result = _check_with_primals(
                    subject, replace(options, config=replace(config, **tolerances))
                )
            except _subject.FunctionRaised as raised:
                result = raised.result
            if result.exception is not None:
                raise result.exception
            result.require_pass()
            if orders_left > 1:
                pending += [(subject.derivative(mode), orders_left - 1) for mode in options.modes]


def _tolerances(flat: Flat, subject: JaxSubject, **given: _Tolerance) -> dict[str, Any]:
    """None unless one is given for the dtype that the original compares in: the narrower of the
    widest input's and the widest output's."""
    inputs = [str(leaf.array.dtype) for leaf in flat.leaves if leaf.differentiable]
    outputs = [output.dtype for output in subject.outputs]
    usual = _JAX_TOLERANCES.__getitem__
    dtype = max(min(inputs, key=usual), min(outputs, key=usual), key=usual)
    found = {
        name: {np.dtype(key).name: value for key, value in tolerance.items()}.get(dtype)
        if isinstance(tolerance, Mapping)
        else tolerance
        for name, tolerance in given.items()
    }
    if all(value is None for value in found.values()):
        return {}
    return {name: usual(dtype) if value is None else value for name, value in found.items()}


def _check_with_primals(subject: JaxSubject, options: Options) -> Result:
    """Wrong outputs from a custom rule spoil the gradient of whatever comes next."""
    result = _subject.check(subject, options)
    if result.verdict not in ("pass", "inconclusive"):
        return result
    if not (plain := subject.plain_call("rev" in options.modes)):
        return result
    compared = _subject.compare_values(subject, options, plain)
    if _subject.has_wrong_values(compared):
        return _result.with_remark(compared, "a custom rule's outputs are not the function's")
    verdicts = [each.verdict for each in compared.properties if each.name == "ForwardConsistency"]
    if result.passed and verdicts not in (["pass"], ["skipped"]):
        return _result.as_inconclusive(
            compared, "a custom rule's outputs may not be the function's"
        )
    return result

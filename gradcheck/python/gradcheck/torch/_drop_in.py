"""Replacements for torch.autograd.gradcheck and gradgradcheck."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch.autograd.gradcheck import GradcheckError

from gradcheck import _launches, _subject
from gradcheck._options import Config, Options
from gradcheck.torch import _batching, _conventions, _flat
from gradcheck.torch._check import check_as_written
from gradcheck.torch._conventions import Demands
from gradcheck.torch._state import held_state
from gradcheck.torch._subject import TorchSubject


class _Default(float):
    """PyTorch's value for an argument that the caller left out."""


_EPS, _ATOL, _RTOL = _Default(1e-6), _Default(1e-5), _Default(1e-3)


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = _EPS,
    atol: float = _ATOL,
    rtol: float = _RTOL,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
    masked: bool | None = None,
) -> bool:
    """As torch.autograd.gradcheck, in any dtype. A tolerance or step applies only if it is given.

    Gradients' dtypes are always checked.
    """
    __tracebackhide__ = True
    if not (check_forward_ad or check_backward_ad):
        raise AssertionError("at least one of check_forward_ad and check_backward_ad must be True")
    if check_batched_grad and not check_backward_ad:
        raise AssertionError("check_batched_grad=True needs check_backward_ad=True")
    if check_batched_forward_grad and not check_forward_ad:
        raise AssertionError("check_batched_forward_grad=True needs check_forward_ad=True")
    options = _options(eps, atol, rtol, fast_mode, check_forward_ad, check_backward_ad)
    demands = Demands(
        nondet_tol, check_undefined_grad, check_batched_grad, check_batched_forward_grad
    )
    flat = _flat.of_call(func, inputs, only_marked=True, masked=bool(masked))
    return _run(flat, lambda subject: subject, options, demands, raise_exception)


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Tensor | Sequence[Tensor] | None = None,
    *,
    eps: float = _EPS,
    atol: float = _ATOL,
    rtol: float = _RTOL,
    gen_non_contig_grad_outputs: bool = False,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    fast_mode: bool = False,
    masked: bool = False,
) -> bool:
    """As torch.autograd.gradgradcheck: gradcheck() of the backward pass."""
    __tracebackhide__ = True
    if not (check_fwd_over_rev or check_rev_over_rev):
        raise AssertionError(
            "at least one of check_fwd_over_rev and check_rev_over_rev must be True"
        )
    if check_batched_grad and not check_rev_over_rev:
        raise AssertionError("check_batched_grad=True needs check_rev_over_rev=True")
    upstream = [grad_outputs] if isinstance(grad_outputs, Tensor) else grad_outputs

    def of_gradient(subject: TorchSubject) -> TorchSubject:
        return TorchSubject(
            subject.gradient_function(0, upstream, gen_non_contig_grad_outputs), subject.state
        )

    options = _options(eps, atol, rtol, fast_mode, check_fwd_over_rev, check_rev_over_rev)
    demands = Demands(nondet_tol, check_undefined_grad, check_batched_grad, False)
    flat = _flat.of_call(func, inputs, only_marked=True, masked=masked)
    return _run(flat, of_gradient, options, demands, raise_exception)


def _options(
    eps: float,
    atol: float,
    rtol: float,
    fast: bool,
    forward: bool,
    backward: bool,
) -> Options:
    has_tolerance = atol is not _ATOL or rtol is not _RTOL
    config = Config(
        step=None if eps is _EPS else abs(eps),
        atol=atol if has_tolerance else None,
        rtol=rtol if has_tolerance else None,
        groups=4 if fast else None,
    )
    return Options(
        modes=("fwd",) * forward + ("rev",) * backward,
        properties=("NumericalConsistency", "Finiteness", "ShapeConsistency", "BufferSafety"),
        config=config,
    )


def _run(
    flat: _flat.Flat,
    derive: Callable[[TorchSubject], TorchSubject],
    options: Options,
    demands: Demands,
    raise_exception: bool,
) -> bool:
    __tracebackhide__ = True
    _flat.require_gradient(flat)
    problem = (
        "eps=0 gives no finite difference"
        if options.config.step == 0
        else _find_problem(flat, derive, options, demands)
    )
    if problem and raise_exception:
        raise GradcheckError(problem)
    return problem is None


def _find_problem(
    flat: _flat.Flat,
    derive: Callable[[TorchSubject], TorchSubject],
    options: Options,
    demands: Demands,
) -> str | None:
    __tracebackhide__ = True
    with held_state(flat, options) as state:
        try:
            subject = derive(TorchSubject(flat, state, skips_detached=True))
            result, subject = check_as_written(subject, options)
        except _subject.FunctionRaised as raised:
            result = raised.result
        except _subject.NoOutput:
            return None
        result = _launches.with_interpreter_in_mind(result, state.launches)
        # The original passes only contiguous upstream gradients, so it would not have raised.
        if result.exception is not None and not _subject.raised_only_with_strides(result):
            raise result.exception
        # Empty gradients leave nothing to be wrong.
        is_empty = all(leaf.tensor.numel() == 0 for leaf in flat.leaves if leaf.differentiable)
        if not (result.passed or (is_empty and result.verdict == "skipped")):
            return str(result)
        problem = _conventions.find_breach(subject, options.modes, demands)
        return problem or _batching.find_breach(subject, demands)

"""The course of a check, whatever the framework: finding a truth, and running the engine."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

from gradcheck import _core, _result
from gradcheck._kernels import Arrays, Kernels
from gradcheck._options import Catalogue, Options, domains_of
from gradcheck._request import Input, Output, Request
from gradcheck._result import Result

_MAY_DEPEND_ON_DTYPE = (
    "the truth is the function in f64; if it reads its dtype, as through finfo, give a reference"
)


class FunctionRaised(Exception):
    """Carries what the function or its reference raised at the caller's own inputs."""

    def __init__(self, name: str, exception: Exception) -> None:
        super().__init__(name)
        self.result = _result.from_exception(name, exception)


class NoOutput(ValueError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} returns no floating-point or complex tensor")


class Subject(ABC):
    """A function at its inputs, after one trial call."""

    name: str
    device: str
    """Where the engine keeps the tensors."""
    inputs: Sequence[Input]
    outputs: Sequence[Output]
    is_derivative: bool
    has_strides: bool

    @abstractmethod
    def kernels(self, has_backward: bool) -> Kernels: ...

    @abstractmethod
    def widened(self) -> Kernels:
        """The function in f64. Raises if it has no such form."""

    @abstractmethod
    def reference(self, function: Callable[..., Any]) -> Kernels: ...

    @abstractmethod
    def upstream(self, given: Any) -> Arrays:
        """One for each output, contiguous and on the host."""

    @abstractmethod
    def is_random(self) -> bool: ...

    def widened_with_same_draws(self) -> Kernels | None:
        """For a random function, whose draws depend on the dtype. It may raise."""
        return None

    def remarks_on(self, failure: Result) -> list[str]:
        """What the framework can add to the report."""
        return []


def require_same_shapes(outputs: Sequence[Output], shapes: Sequence[Sequence[int]]) -> None:
    expected, given = [output.shape for output in outputs], [tuple(shape) for shape in shapes]
    if given != expected:
        raise ValueError(f"expected floating-point outputs of the shapes {expected}, got {given}")


def check(subject: Subject, options: Options) -> Result:
    """The first derivative in each mode, and the second in reverse mode."""
    request = _request_of(subject, options)
    if callable(options.reference):
        return _run(subject, replace(request, precise=subject.reference(options.reference)))
    if options.reference is not None:
        return _run(subject, request)
    dtypes = {
        str(each.array.dtype).split(".")[-1] for each in subject.inputs if each.differentiable
    }
    is_wide = dtypes <= {"float64", "complex128"}
    try:
        precise = subject.widened()
    except Exception as refusal:
        if is_wide:
            return _run(subject, request)
        why = f"{type(refusal).__name__}: {refusal}".splitlines()[0]
        return _result.with_remark(
            _run(subject, request), f"the function does not run in f64 ({why})"
        )
    request = replace(request, may_be_flat=request.may_be_flat or precise.is_f64_inside)
    if is_wide and precise.removed_cast is None:
        return _run(subject, request)
    if is_wide and options.config.arithmetic is None:
        request = replace(request, config=replace(options.config, arithmetic=precise.removed_cast))

    result = _run(subject, replace(request, precise=precise))
    # Other draws can give nearly the same values, as the maxima of other windows do.
    if not result.passed and subject.is_random():
        result = _check_with_same_draws(subject, request, otherwise=result)
    if not _is_another_function(result, subject):
        if any(fault.quantity == "value" for fault in result.faults):
            return _result.with_remark(result, _MAY_DEPEND_ON_DTYPE)
        return result
    alone = _run(subject, request)
    if subject.is_random():
        return _result.with_remark(alone, "the function draws other random numbers in f64")
    why = "the function gives other values in f64"
    if alone.verdict in ("fail", "error"):
        return _result.with_remark(alone, why)
    return _result.as_inconclusive(
        result, f"{why}, so one of its two forms is wrong; give a reference"
    )


def compare_values(subject: Subject, options: Options, truth: Kernels) -> Result:
    """The outputs against another form of the function."""
    request = replace(_request_of(subject, options), precise=truth, catalogue=None)
    # The engine skips a case that checks no derivative at all.
    derivative = [] if request.kernels.has_backward else ["ForwardMode"]
    return _run(subject, replace(request, properties=["ForwardConsistency", *derivative]))


def raised_only_with_strides(result: Result) -> bool:
    errors = [each.name for each in result.properties if each.verdict == "error"]
    return errors == ["LayoutInvariance"]


def _check_with_same_draws(subject: Subject, request: Request, otherwise: Result) -> Result:
    try:
        precise = subject.widened_with_same_draws()
    except Exception:
        precise = None
    return otherwise if precise is None else _run(subject, replace(request, precise=precise))


def _request_of(subject: Subject, options: Options) -> Request:
    differentiable = [(each.name, each.position) for each in subject.inputs if each.differentiable]
    domains = iter(domains_of(options.domains, differentiable))
    has_backward = "rev" in options.modes
    strided: Literal["none", "upstream", "all"] = "none"
    properties = list(options.properties)
    if subject.has_strides and has_backward:
        strided = "all" if "LayoutInvariance" in properties else "upstream"
        properties.append("LayoutInvariance")
    if "fwd" in options.modes:
        properties.append("ForwardMode")
    if options.order == 2 and has_backward:
        properties.append("SecondOrder")
    return Request(
        name=subject.name,
        device=subject.device,
        inputs=[
            replace(each, domain=next(domains)) if each.differentiable else each
            for each in subject.inputs
        ],
        outputs=subject.outputs,
        kernels=subject.kernels(has_backward),
        precise=None,
        catalogue=options.reference if isinstance(options.reference, Catalogue) else None,
        has_jvp="ForwardMode" in properties,
        may_be_flat=subject.is_derivative,
        strided=strided,
        properties=list(dict.fromkeys(properties)),
        upstream=None if options.upstream is None else subject.upstream(options.upstream),
        config=options.config,
        seed=options.seed,
    )


def _run(subject: Subject, request: Request) -> Result:
    result = _result.from_report(*_core.run(request))
    remarks = subject.remarks_on(result) if result.verdict == "fail" else []
    if (refusal := (request.precise or request.kernels).refusal) and not result.passed:
        remarks.append(f"at nearby inputs the function raised {refusal!r}; give domains")
    if raised_only_with_strides(result):
        remarks.append(
            "it raises only for a tensor that is not contiguous, which autograd can pass"
        )
    for remark in remarks:
        result = _result.with_remark(result, remark)
    return result


def _is_another_function(result: Result, subject: Subject) -> bool:
    """Whether neither the values nor the derivatives fit those in f64, and not for inaccuracy."""
    values = [fault for fault in result.faults if fault.quantity == "value"]
    if values and subject.is_random():
        return True
    derivatives = ("NumericalConsistency", "ForwardMode")
    fits_f64 = any(
        each.name in derivatives and each.verdict == "pass" for each in result.properties
    )
    sizes = {output.name: math.prod(output.shape) for output in subject.outputs}
    return not fits_f64 and any(
        2 * fault.count > sizes[fault.tensor]
        and all(abs(e.expected) / 4 < abs(e.actual - e.expected) < math.inf for e in fault.worst)
        for fault in values
    )

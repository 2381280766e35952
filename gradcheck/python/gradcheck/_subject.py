"""The course of a check, whatever the framework: finding a truth, and running the engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gradcheck import _core, _progress, _result
from gradcheck._arithmetic import Arithmetic
from gradcheck._core import Domain
from gradcheck._kernels import Arrays, Kernels, is_out_of_memory
from gradcheck._options import Catalogue, Options, domains_of
from gradcheck._request import Input, Output, Request, Strided
from gradcheck._result import Result

SOURCE = "the backward of"
_MOST_SOURCES = 4
_MAY_DEPEND_ON_DTYPE = (
    "the truth is the function in {}; if it reads its dtype, as through finfo, give a reference"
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
    is_on_gpu = False
    """The function runs there, wherever the engine does."""
    backward_sources: Mapping[str, str]
    """By op, the file and line of each backward that is written in Python."""

    @abstractmethod
    def kernels(self, has_backward: bool) -> Kernels: ...

    @abstractmethod
    def widened(self) -> Kernels:
        """The function in f64. Raises if it has no such form."""

    @abstractmethod
    def in_f32(self) -> Kernels:
        """The function in f32, between f64 arrays. Raises if it has no such form."""

    @abstractmethod
    def reference(self, function: Callable[..., Any]) -> Kernels: ...

    @abstractmethod
    def surrogate(self, function: Callable[..., Any]) -> Kernels: ...

    @abstractmethod
    def upstream(self, given: Any) -> Arrays:
        """One for each output, contiguous and on the host."""

    @abstractmethod
    def is_random(self) -> bool: ...

    @abstractmethod
    def arithmetic(self) -> Arithmetic | None:
        """What the framework's settings make of the function, if that is coarser than its dtype."""

    def random_truths(self, widened: Kernels) -> Iterable[Kernels]:
        """The forms in f64 that may draw as a random function does, the likeliest first."""
        return [widened]

    def why_not_as_shipped(self) -> str | None:
        """After a check: why the code that ran may not be what the caller meant."""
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
    arithmetic = subject.arithmetic() if options.config.arithmetic is None else None
    if arithmetic:
        options = replace(options, config=replace(options.config, arithmetic=arithmetic.name))
    result = _check_against_truth(subject, options)
    if arithmetic:
        result = _result.with_remark(
            result, f"it computes in {arithmetic.name}: {arithmetic.cause}"
        )
    if (why := subject.why_not_as_shipped()) and result.passed:
        return _result.as_inconclusive(result, why)
    return result


def _check_against_truth(subject: Subject, options: Options) -> Result:
    request = _request_of(subject, options)
    if options.surrogate:
        request = replace(request, surrogate=subject.surrogate(options.surrogate))
    if callable(options.reference):
        return _run(subject, replace(request, precise=subject.reference(options.reference)))
    if options.reference is not None:
        return _run(subject, request)
    dtypes = {_core.dtype_of(each.array) for each in subject.inputs if each.differentiable}
    is_wide = dtypes <= {"f64", "c128"}
    try:
        precise = subject.widened()
    except Exception as refusal:
        if is_out_of_memory(refusal):
            raise FunctionRaised(f"{subject.name} in f64", refusal) from None
        if is_wide:
            return _run(subject, request)
        why = f"{type(refusal).__name__}: {refusal}".splitlines()[0]
        remark = f"the function does not run in f64 ({why})"
        if dtypes - {"f64", "f32", "c128", "c64"} and (in_f32 := _in_f32(subject)):
            result = _check_against_itself(subject, options, request, in_f32, "f32")
            return _result.with_remark(result, f"{remark}, so the truth is the function in f32")
        return _result.with_remark(_run(subject, request), remark)
    request = replace(request, may_be_flat=request.may_be_flat or precise.is_f64_inside)
    if is_wide and precise.removed_cast is None:
        return _run(subject, request)
    if is_wide and options.config.arithmetic is None:
        options = replace(options, config=replace(options.config, arithmetic=precise.removed_cast))
        request = replace(request, config=options.config)
    return _check_against_itself(subject, options, request, precise, "f64")


def _in_f32(subject: Subject) -> Kernels | None:
    try:
        return subject.in_f32()
    except Exception as refusal:
        if is_out_of_memory(refusal):
            raise FunctionRaised(f"{subject.name} in f32", refusal) from None
        return None


def _check_against_itself(
    subject: Subject, options: Options, request: Request, precise: Kernels, dtype: str
) -> Result:
    """`precise` is the function in a wider dtype."""
    # The truth is settled before any gradient is judged, so that no failure is tried again.
    if subject.is_random():
        truths = subject.random_truths(precise)
        fitting = next((each for each in truths if _draws_alike(subject, options, each)), None)
        if fitting is None:
            return _result.with_remark(
                _run(subject, request), f"the function draws other random numbers in {dtype}"
            )
        precise = fitting
        request.kernels.keeps_forward_draws = request.surrogate is None

    result = _run(subject, replace(request, precise=precise))
    if not _is_another_function(result):
        if has_wrong_values(result):
            return _result.with_remark(result, _MAY_DEPEND_ON_DTYPE.format(dtype))
        return result
    alone = _run(subject, request)
    why = f"the function gives other values in {dtype}"
    if alone.verdict in ("fail", "error"):
        return _result.with_remark(alone, why)
    return _result.as_inconclusive(
        result, f"{why}, so one of its two forms is wrong; give a reference"
    )


def has_wrong_values(result: Result) -> bool:
    return any(fault.quantity == "value" for fault in result.faults)


def compare_values(subject: Subject, options: Options, truth: Kernels) -> Result:
    """The outputs against another form of the function."""
    request = replace(_request_of(subject, options), precise=truth, catalogue=None)
    # The engine skips a case that checks no derivative at all.
    derivative = [] if request.kernels.has_backward else ["ForwardMode"]
    return _run(subject, replace(request, properties=["ForwardConsistency", *derivative]))


def raised_only_with_strides(result: Result) -> bool:
    errors = [each.name for each in result.properties if each.verdict == "error"]
    return errors == ["LayoutInvariance"]


def _draws_alike(subject: Subject, options: Options, truth: Kernels) -> bool:
    return truth.has_same_draws or not has_wrong_values(compare_values(subject, options, truth))


def _request_of(subject: Subject, options: Options) -> Request:
    is_for_all = isinstance(options.domains, Domain | str)
    chosen = [x for x in subject.inputs if x.differentiable and not (is_for_all and x.is_reached)]
    places = [(each.name, each.position) for each in chosen]
    domains = dict(zip(places, domains_of(options.domains, places), strict=True))
    has_backward = "rev" in options.modes
    strided: Strided = "none"
    properties = list(options.properties)
    if options.has_passed:
        properties = ["NumericalConsistency", "Finiteness"]
    elif subject.has_strides and has_backward:
        # An unaligned access ends the CUDA context for good.
        every: Strided = "aligned" if subject.is_on_gpu and not options.is_isolated else "all"
        strided = every if "LayoutInvariance" in properties else "upstream"
        properties.append("LayoutInvariance")
    if "fwd" in options.modes:
        properties.append("ForwardMode")
    if options.order == 2 and has_backward:
        properties.append("SecondOrder")
    return Request(
        name=subject.name,
        device=subject.device,
        inputs=[
            replace(each, domain=domains.get((each.name, each.position))) for each in subject.inputs
        ],
        outputs=subject.outputs,
        kernels=subject.kernels(has_backward),
        precise=None,
        surrogate=None,
        catalogue=options.reference if isinstance(options.reference, Catalogue) else None,
        has_jvp="ForwardMode" in properties,
        may_be_flat=subject.is_derivative,
        has_passed=options.has_passed,
        strided=strided,
        properties=list(dict.fromkeys(properties)),
        upstream=None if options.upstream is None else subject.upstream(options.upstream),
        config=options.config,
        seed=options.seed,
    )


def _run(subject: Subject, request: Request) -> Result:
    config = replace(request.config, time_limit=_progress.time_left(request.config.time_limit))
    result = _result.from_report(*_core.run(replace(request, config=config)))
    remarks = subject.remarks_on(result) if result.verdict == "fail" else []
    if any(fault.quantity != "value" for fault in result.faults):
        sources = list(subject.backward_sources.items())[:_MOST_SOURCES]
        remarks[:0] = (f"{SOURCE} {name} is at {source}" for name, source in sources)
    if (refusal := (request.precise or request.kernels).refusal) and not result.passed:
        remarks.append(f"at nearby inputs the function raised {refusal!r}; give domains")
    if raised_only_with_strides(result):
        remarks.append(
            "it raises only for a tensor that is not contiguous, which autograd can pass"
        )
    if request.strided == "aligned":
        remarks.append(
            "on a GPU, only the command tries unaligned tensors, in a process of its own"
        )
    for remark in remarks:
        result = _result.with_remark(result, remark)
    return result


def _is_another_function(result: Result) -> bool:
    """Whether neither the values nor the derivatives fit those in f64, and not for inaccuracy."""
    derivatives = ("NumericalConsistency", "ForwardMode")
    return any(each.reason == "another_function" for each in result.properties) and not any(
        each.name in derivatives and each.verdict == "pass" for each in result.properties
    )

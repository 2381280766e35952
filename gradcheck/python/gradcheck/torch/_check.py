"""gradcheck.torch.check."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from gradcheck import _autotuning, _launches, _result, _subject
from gradcheck._options import DEFAULT_PROPERTIES, ConfigLike, Domains, Options, Reference, names_of
from gradcheck._result import Result
from gradcheck.torch import _flat, _overwriting
from gradcheck.torch._flat import Flat
from gradcheck.torch._reach import with_reached_leaves
from gradcheck.torch._state import held_state
from gradcheck.torch._subject import TorchSubject

DECLARE = "if that is by design, declare overwrites="


def check(
    fn: Callable[..., Any],
    inputs: Any,
    reference: Reference = None,
    order: int = 1,
    modes: Iterable[str] = ("rev",),
    seed: int = 0,
    properties: Iterable[str] | None = None,
    domains: Domains = None,
    upstream: Any = None,
    config: ConfigLike = None,
    overwrites: Iterable[str | int] = (),
    surrogate: Callable[..., Any] | None = None,
) -> Result:
    """Checks the derivatives of `fn(*inputs)`, in the inputs' own dtype and on their device.

    Args:
        fn: A function or a module. Its parameters are checked too, and so is each other tensor
            that requires grad and that its backward pass reaches.
        inputs: A tensor, or the arguments. If any requires grad, just those are checked, and
            otherwise all that are floating-point or complex.
        reference: A function that gives the true outputs from f64 inputs, or a catalogue op. By
            default `fn` itself on f64 inputs, if it takes them.
        order: 1, or 2 to check the derivatives of the gradient too.
        modes: "rev", "fwd" or both.
        seed: Of the upstream gradient, the probes, and the generators that `fn` draws from.
        properties: Names of properties to check besides the default ones, or "all".
        domains: One for all inputs, one per argument, or a dict by name or position.
        upstream: One gradient per floating-point output. By default they are drawn.
        config: A Config, its fields as a dict, or the name of a preset.
        overwrites: What `fn` overwrites by design: "upstream", or arguments by name or position.
        surrogate: The function whose derivative the backward pass claims to be, as a
            straight-through estimator's does. It is called as a reference is. What it detaches
            keeps the value that it has at `inputs`.
    """
    options = Options.parse(
        reference, order, modes, seed, properties, domains, upstream, config, surrogate
    )
    return check_with(fn, inputs, replace(options, overwrites=names_of(overwrites)))


def check_with(fn: Callable[..., Any], inputs: Any, options: Options) -> Result:
    flat = _overwriting.declared(_flat.of_call(fn, inputs), options.overwrites)
    return check_flat(flat, fn, options)


def check_flat(flat: Flat, fn: Callable[..., Any], options: Options) -> Result:
    with held_state(flat, options) as state:
        try:
            result = _check_all_leaves(TorchSubject(flat, state), fn, options)
        except _subject.FunctionRaised as raised:
            result = raised.result
        return _launches.with_interpreter_in_mind(result, state.launches)


def check_as_written(subject: TorchSubject, options: Options) -> tuple[Result, TorchSubject]:
    """Under each autotune config. Also gives the subject with what it admits that it overwrites."""
    tuning = subject.state.tuning
    result = _autotuning.under_each_config(tuning, lambda: _subject.check(subject, options))
    if not any(
        each.name == "BufferSafety" and each.verdict == "fail" for each in result.properties
    ):
        return result, subject
    writes = subject.writes()
    if writes.admitted:
        return check_as_written(
            TorchSubject(writes.allowed_in(subject.flat), subject.state), options
        )
    if writes.silent:
        keys = (*options.overwrites, *writes.silent)
        result = _result.with_remark(result, f"{DECLARE}{keys!r}")
    return result, subject


def _check_all_leaves(given: TorchSubject, fn: Callable[..., Any], options: Options) -> Result:
    whole = with_reached_leaves(given, fn)
    _flat.require_gradient(whole)
    if whole is given.flat:
        return _check_orders(given, options)
    if options.reference is None and options.surrogate is None:
        return _check_orders(TorchSubject(whole, given.state), options)
    return _check_with_reference(given, whole, options)


def _check_with_reference(given: TorchSubject, whole: Flat, options: Options) -> Result:
    """A surrogate or a reference is the truth for reached tensors only if it reads them too."""
    truth = options.surrogate or options.reference
    state, reached = given.state, [leaf for leaf in whole.leaves if leaf.is_reached]
    if callable(truth):
        leaves = [replace(x, is_captured=x.is_captured or x.is_reached) for x in whole.leaves]
        shared = TorchSubject(replace(whole, leaves=leaves), state)
        if shared.is_read_by(truth, [leaf.tensor for leaf in reached]):
            return _check_orders(shared, options)

    own, others = options.domains, None
    if isinstance(own, Mapping):
        others = {leaf.name: own[leaf.name] for leaf in reached if leaf.name in own}
        own = {key: domain for key, domain in own.items() if key not in others}
    leaves = [replace(leaf, differentiable=leaf.is_reached) for leaf in whole.leaves]
    rest = TorchSubject(replace(whole, leaves=leaves), state)
    results = [
        _result.with_remark(
            _check_orders(rest, replace(options, reference=None, surrogate=None, domains=others)),
            f"this is for {', '.join(leaf.name for leaf in reached)}, which the reference does "
            "not read",
        )
    ]
    if any(leaf.differentiable for leaf in given.flat.leaves):
        results.insert(0, _check_orders(given, replace(options, domains=own)))
    return _result.combined(results)


def _check_orders(subject: TorchSubject, options: Options) -> Result:
    result, subject = check_as_written(subject, options)
    if options.order == 1 or "fwd" not in options.modes or not result.passed:
        return result
    # Forward mode does not nest, so it is applied to the gradient.
    second = replace(
        options,
        order=1,
        modes=("fwd",),
        reference=None,
        surrogate=None,
        upstream=None,
        properties=DEFAULT_PROPERTIES,
    )
    gradient = TorchSubject(subject.gradient_function(options.seed), subject.state)
    return _result.combined([result, check_as_written(gradient, second)[0]])

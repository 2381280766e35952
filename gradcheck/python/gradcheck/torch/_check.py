"""gradcheck.torch.check."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from gradcheck import _result, _subject
from gradcheck._options import DEFAULT_PROPERTIES, ConfigLike, Domains, Options, Reference
from gradcheck._result import Result
from gradcheck.torch import _flat
from gradcheck.torch._state import held_state
from gradcheck.torch._subject import TorchSubject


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
) -> Result:
    """Checks the derivatives of `fn(*inputs)`, in the inputs' own dtype and on their device.

    Args:
        fn: A function, or a module, whose parameters are checked too.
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
    """
    options = Options.parse(reference, order, modes, seed, properties, domains, upstream, config)
    return check_with(fn, inputs, options)


def check_with(fn: Callable[..., Any], inputs: Any, options: Options) -> Result:
    order, seed = options.order, options.seed
    flat = _flat.of_call(fn, inputs)
    with held_state(flat, seed) as state:
        try:
            subject = TorchSubject(flat, state)
            result = _subject.check(subject, options)
            if order == 1 or "fwd" not in options.modes or not result.passed:
                return result
            # Forward mode does not nest, so it is applied to the gradient.
            second = replace(
                options,
                order=1,
                modes=("fwd",),
                reference=None,
                upstream=None,
                properties=DEFAULT_PROPERTIES,
            )
            gradient = TorchSubject(subject.gradient_function(seed), state)
            return _result.combined([result, _subject.check(gradient, second)])
        except _subject.FunctionRaised as raised:
            return raised.result

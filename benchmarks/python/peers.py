"""Puts the same right and faulty kernels through gradcheck and through other checkers."""

import argparse
import itertools
import sys
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any
from unittest import mock

import jax
import jax.test_util
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

import faults
import gradcheck.torch
from faults import Backward, Case

DTYPES = {"f64": torch.float64, "f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
# Its Jacobian has the square of this many elements.
LARGEST_FOR_SLOW_MODE = 4096

Checker = Callable[[Case, Backward], bool | None]
"""True if it accepts the kernel, False if it rejects it, and None if it does not decide."""


def as_function(case: Case, backward: Backward) -> Callable[..., Tensor]:
    class Kernel(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *inputs: Tensor) -> Tensor:
            ctx.save_for_backward(*inputs)
            return case.output(*inputs)

        @staticmethod
        def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
            return backward(upstream, *ctx.saved_tensors), *[None] * (len(case.inputs) - 1)

    return Kernel.apply


def marked_inputs(case: Case) -> tuple[Tensor, ...]:
    return case.inputs[0].clone().requires_grad_(), *case.inputs[1:]


def by_gradcheck(case: Case, backward: Backward) -> bool | None:
    verdict = gradcheck.torch.check(as_function(case, backward), marked_inputs(case)).verdict
    return {"pass": True, "fail": False}.get(verdict)


def by_torch(case: Case, backward: Backward, fast_mode: bool) -> bool | None:
    if not fast_mode and case.inputs[0].numel() > LARGEST_FOR_SLOW_MODE:
        return None
    # After a mismatch, fast mode builds the whole Jacobian only to word its message.
    with mock.patch.object(
        sys.modules["torch.autograd.gradcheck"], "_run_slow_mode_and_get_error", return_value=""
    ):
        return torch.autograd.gradcheck(
            as_function(case, backward),
            marked_inputs(case),
            fast_mode=fast_mode,
            raise_exception=False,
        )


def by_jax(case: Case, backward: Backward) -> bool:
    def to_torch(array: Any) -> Tensor:
        return from_dlpack(jax.numpy.asarray(array)).to(case.inputs[0].dtype).clone()

    def to_jax(tensor: Tensor) -> Any:
        return jax.dlpack.from_dlpack(tensor.contiguous().clone())

    @jax.custom_vjp
    def function(x: Any) -> Any:
        return to_jax(case.output(to_torch(x), *case.inputs[1:]))

    function.defvjp(
        lambda x: (function(x), x),
        lambda x, g: (to_jax(backward(to_torch(g), to_torch(x), *case.inputs[1:])),),
    )
    with jax.enable_x64(True):
        return accepts(
            lambda: jax.test_util.check_grads(function, (to_jax(case.inputs[0]),), 1, ("rev",))
        )


def by_assert_close(case: Case, backward: Backward) -> bool:
    gradient, truth, _ = three_gradients(case, backward)
    return accepts(lambda: torch.testing.assert_close(gradient, truth.to(gradient.dtype)))


def by_flash_attention_rule(case: Case, backward: Backward) -> bool:
    gradient, truth, plain = three_gradients(case, backward)
    return bool((gradient - truth).abs().max() <= 2 * (plain - truth).abs().max() + 1e-5)


def three_gradients(case: Case, backward: Backward) -> tuple[Tensor, Tensor, Tensor]:
    """The kernel's, and PyTorch's in f64 and in the kernel's dtype."""
    output = case.output(*case.inputs)
    upstream = torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(
        output.dtype
    )
    wide = [x.double() if x.is_floating_point() else x for x in (upstream, *case.inputs)]
    return (
        backward(upstream.clone(), *case.inputs),
        faults.plain_gradient(case.forward, *wide),
        faults.plain_gradient(case.forward, upstream, *case.inputs),
    )


def accepts(check: Callable[[], object]) -> bool:
    try:
        check()
    except AssertionError:
        return False
    return True


CHECKERS: dict[str, Checker] = {
    "gradcheck": by_gradcheck,
    "torch, slow": partial(by_torch, fast_mode=False),
    "torch, fast": partial(by_torch, fast_mode=True),
    "check_grads": by_jax,
    "assert_close": by_assert_close,
    "flash rule": by_flash_attention_rule,
}


def score(cases: Iterable[Case], report: Callable[[str], None]) -> dict[str, Counter[str]]:
    """A fault counts as caught only by a checker that accepts the right kernel."""
    scores: dict[str, Counter[str]] = defaultdict(Counter)
    for case in cases:
        trusted = {name: checker(case, case.right) for name, checker in CHECKERS.items()}
        for name, verdict in trusted.items():
            scores[name].update(["right", *["false alarm"] * (verdict is False)])
        if not trusted["gradcheck"]:
            report(f"{case.name}: gradcheck does not pass the right kernel")
        for fault, backward in case.faults.items():
            if is_identical(case, backward):
                continue
            catchers = [
                name
                for name, checker in CHECKERS.items()
                if trusted[name] and checker(case, backward) is False
            ]
            for name in CHECKERS:
                scores[name].update(["faulty", *["caught"] * (name in catchers)])
            if "gradcheck" not in catchers:
                report(f"{case.name}, {fault}: caught by {', '.join(catchers) or 'none'}")
    return scores


def is_identical(case: Case, backward: Backward) -> bool:
    """Only a generic fault can be, where rounding swallows it."""
    gradient, right = (three_gradients(case, each)[0] for each in (backward, case.right))
    return len(case.faults) > 1 and torch.equal(gradient, right)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", nargs="+", choices=DTYPES, default=list(DTYPES))
    parser.add_argument("--size", nargs="+", choices=("small", "large"), default=("small", "large"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    start = time.perf_counter()
    rows = []
    for size, name in itertools.product(options.size, options.dtype):
        dtype, label = DTYPES[name], f"{size} {name}"
        cases = (
            [*faults.twins(dtype, 7, 29), *faults.reported(dtype)]
            if size == "small"
            else faults.twins(dtype, 256, 256)
        )
        scores = score(cases, partial(print, label, flush=True))
        own = scores["gradcheck"]
        cells = "".join(f"{s['caught']:>9} ({s['false alarm']:>2})" for s in scores.values())
        rows.append(f"{label:12}{own['faulty']:>7} ({own['right']:>2}){cells}")
    print("\nFaults caught (false alarms)")
    print(f"{'':12}{'of':>12}" + "".join(f"{name:>14}" for name in CHECKERS), *rows, sep="\n")
    print(
        f"\nPyTorch {torch.__version__}, JAX {jax.__version__}, {time.perf_counter() - start:.0f} s"
    )


if __name__ == "__main__":
    main()

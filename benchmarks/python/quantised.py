"""Checks quantised layers: emulated ones with planted faults, torchao's, and PyTorch's."""

import argparse
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import gradcheck
import quantised_layers as layers
import quantised_libraries as libraries
from quantised_libraries import Case
from triton_kernels import installed

TORCHAO = "torchao==0.18.0"
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


def verdicts(check: Callable[[int], gradcheck.Result], seeds: range) -> str:
    counts = Counter(check(seed).verdict for seed in seeds)
    return ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())


def measure_layers(dtype: torch.dtype, right: range, wrong: range) -> None:
    def row(name: str, recipe: layers.Recipe, fault: str, seeds: range, **config: str) -> None:
        def check(seed: int) -> gradcheck.Result:
            return gradcheck.torch.check(
                layers.linear(recipe, fault),
                layers.operands(dtype, seed, features=520 if "partial" in fault else 512),
                reference=functional.linear,
                config={"arithmetic": recipe.arithmetic, **config},
                seed=seed,
            )

        print(f"{name:56}{verdicts(check, seeds)}", flush=True)

    for name, recipe in layers.RECIPES.items():
        row(f"{name}, right", recipe, "", right)
        for fault in layers.FAULTS:
            if layers.can_have(recipe, fault):
                row(f"  {fault}", recipe, fault, wrong)
        for rounding in ("stochastic", "truncated", "few random bits"):
            rounded = replace(recipe, gradient_rounding=rounding)
            row(f"  declared stochastic: {rounding}", rounded, "", wrong, rounding="stochastic")
        rotated = replace(recipe, is_rotated=True)
        row("  rotated, right", rotated, "", wrong, quantised="intermediates")

    for fault in ("", "a mask off by one level", "a lacking term"):

        def check(seed: int, fault: str = fault) -> gradcheck.Result:
            inputs = (
                layers.operands(dtype, seed)[0],
                torch.tensor(0.15 + seed % 100 / 1000).to(dtype),
            )
            return gradcheck.torch.check(
                layers.learned_step(fault), inputs, surrogate=layers.straight_through, seed=seed
            )

        name = f"learned step, {fault or 'right'}"
        print(f"{name:56}{verdicts(check, wrong if fault else right)}")


def error_beside_autograd(case: Case) -> float:
    """Without gradcheck: the largest error beside f64 autograd of the formula, over the rms.
    Quantised operands have one magnitude in all, which any scale holds."""
    top = 0.75 if "fp4" in (case.arithmetic or "") else 0.875
    inputs = [x.sign() * top if case.arithmetic else x for x in case.inputs]
    found = []
    for function, dtype in ((case.fn, None), (case.formula, torch.float64)):
        leaves = [x.to(dtype or x.dtype, copy=True).requires_grad_() for x in inputs]
        y = function(*leaves)
        upstream = top * torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).sign()
        found.append(torch.autograd.grad(y, leaves, upstream.to(y.dtype)))
    return max(
        float((g - truth).abs().max() / truth.square().mean().sqrt())
        for g, truth in zip(*found, strict=True)
    )


def measure_library(case: Case, seed: int, is_verbose: bool) -> None:
    def scaled(*inputs: Tensor) -> Tensor:
        y = case.fn(*inputs)
        if y.requires_grad:
            y.register_hook(lambda upstream: 1.03 * upstream)
        return y

    truth: dict[str, Any] = {"reference" if case.arithmetic else "surrogate": case.formula}
    try:
        error = error_beside_autograd(case)
    except Exception as refusal:
        print(f"{case.name:46}does not run here: {str(refusal).splitlines()[0][:100]}")
        return
    own, twin = (
        gradcheck.torch.check(
            fn, case.inputs, config={"arithmetic": case.arithmetic}, seed=seed, **truth
        )
        for fn in (case.fn, scaled)
    )
    print(
        f"{case.name:46}{own.verdict:14}resolution {own.resolution or float('nan'):<9.2g}"
        f"beside autograd {error:<9.2g}3% off: {twin.verdict}",
        flush=True,
    )
    if is_verbose and not own.passed:
        print(own)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("layers", "libraries"))
    parser.add_argument("--dtype", nargs="+", choices=DTYPES, default=list(DTYPES))
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--seeds", type=int, default=100, help="for a right layer")
    parser.add_argument("--fault-seeds", type=int, default=5)
    parser.add_argument("--verbose", action="store_true")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in given.dtype:
        print(f"\n{name}")
        if given.part == "layers":
            right, wrong = (
                range(given.seed, given.seed + n) for n in (given.seeds, given.fault_seeds)
            )
            measure_layers(DTYPES[name], right, wrong)
            continue
        sys.path.append(str(installed(TORCHAO)))
        for cases in (libraries.torchao_cases, libraries.pytorch_cases):
            for case in cases(DTYPES[name], given.seed):
                measure_library(case, given.seed, given.verbose)


if __name__ == "__main__":
    main()

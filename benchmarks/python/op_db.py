"""Checks PyTorch's own sample inputs: as they are, and with each gradient scaled by 1.01."""

import argparse
import itertools
import sys
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import gradcheck.torch
from gradcheck import Result

DTYPES = {"f64": torch.float64, "f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
MOST_SCALED = 8
# An op's other samples are then left, since a large one that fails can take minutes.
MOST_FAILURES = 2
VERDICTS = ("skipped", "pass", "not finite", "inconclusive", "fail", "error")
NO_FINITE_GRADIENT = {
    "no_derivative",
    "gradient_overflows",
    "output_overflows",
    "output_not_finite",
}


class ScaledGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return x.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient * 1.01


@dataclass
class Sample:
    """One of an op's samples, called as PyTorch's gradient tests call it."""

    op: Any
    number: int
    given: Any

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.given.input, self.given.args, self.given.kwargs

    @property
    def inputs(self) -> list[Tensor]:
        return [x for x in pytree.tree_leaves(self.arguments) if _has_graph(x)]

    def __call__(self, input: Any, args: Any, kwargs: Any) -> list[Tensor]:
        outputs = self.op.gradcheck_wrapper(self.op.op, input, *args, **kwargs)
        return list(
            filter(_has_graph, pytree.tree_leaves(self.given.output_process_fn_grad(outputs)))
        )

    def scaled(self, input: Any, args: Any, kwargs: Any) -> list[Tensor]:
        return self(*pytree.tree_map_only(_has_graph, ScaledGradient.apply, (input, args, kwargs)))

    def is_usable(self) -> bool:
        """Whether it has dense inputs, and an output with elements and a graph."""
        if any(x.layout != torch.strided for x in self.inputs) or not any(
            x.numel() for x in self.inputs
        ):
            return False
        try:
            return any(y.numel() and y.dtype != torch.complex32 for y in self._outputs())
        except RuntimeError:
            return False  # It reads its input's storage beyond the input, which a copy lacks.

    def has_gradient(self) -> bool:
        outputs = self._outputs()
        upstream = [
            torch.randn_like(y) if y.layout == torch.strided else y.detach() for y in outputs
        ]
        gradients = torch.autograd.grad(outputs, self.inputs, upstream, allow_unused=True)
        return any(g is not None and g.to_dense().any() for g in gradients)

    def _outputs(self) -> list[Tensor]:
        return self(*pytree.tree_map_only(Tensor, Tensor.clone, self.arguments))


def _has_graph(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def samples_of(op: Any, dtype: torch.dtype, most: int, device: str = "cpu") -> Iterator[Sample]:
    """Up to `most`, spread evenly over the usable ones."""
    if not op.supports_autograd or dtype not in op.supported_backward_dtypes(device):
        return
    torch.manual_seed(0)
    given = op.sample_inputs(device, dtype, requires_grad=True)
    samples = [Sample(op, number, each) for number, each in enumerate(given)]
    parts = min(most, len(samples))
    for part in range(parts):
        candidates = samples[part * len(samples) // parts : (part + 1) * len(samples) // parts]
        yield from itertools.islice(filter(Sample.is_usable, candidates), 1)


def check(function: Callable[..., Any], sample: Sample) -> Result:
    return gradcheck.torch.check(function, sample.arguments)


def verdict_of(result: Result) -> str:
    """A sample that has no finite gradient is counted apart."""
    is_apart = result.verdict == "inconclusive" and any(
        each.name == "NumericalConsistency" and each.reason in NO_FINITE_GRADIENT
        for each in result.properties
    )
    return "not finite" if is_apart else result.verdict


def judge(
    op: Any,
    dtype: str,
    most: int,
    report: Callable[[str, Result], None],
    by_sample: Counter[str],
    device: str = "cpu",
) -> list[str]:
    """The op's worst verdict, and then what became of its scaled gradient."""
    samples = list(samples_of(op, DTYPES[dtype], most, device))
    results: list[Result] = []
    for sample in samples:
        if sum(result.verdict == "fail" for result in results) < MOST_FAILURES:
            results.append(check(sample, sample))
    if not results:
        return []
    verdicts = [verdict_of(result) for result in results]
    by_sample.update(verdicts)
    worst = max(range(len(results)), key=lambda k: VERDICTS.index(verdicts[k]))
    if not results[worst].passed:
        report(f"{op.full_name} {dtype} sample {samples[worst].number}", results[worst])
    # A sample that fails anyway says nothing about the scaling.
    candidates = [
        s
        for s, r in zip(samples, results, strict=False)
        if r.verdict in ("pass", "inconclusive") and s.has_gradient()
    ]
    if not candidates:
        return [verdicts[worst]]
    for sample in sorted(candidates, key=lambda s: -sum(x.numel() for x in s.inputs))[:MOST_SCALED]:
        if (scaled := check(sample.scaled, sample)).verdict == "fail":
            return [verdicts[worst], "scaled, caught"]
    report(f"{op.full_name} {dtype} scaled by 1.01", scaled)
    return [verdicts[worst], "scaled, missed"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", metavar="OP", help="default: every op")
    parser.add_argument("--dtype", nargs="+", choices=DTYPES, default=list(DTYPES))
    parser.add_argument(
        "--samples", type=int, default=sys.maxsize, help="the most per op (default: all)"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--shard", nargs=2, type=int, default=(1, 1), metavar=("I", "N"))
    parser.add_argument("-v", "--verbose", action="store_true", help="print whole reports")
    options = parser.parse_args()
    if unknown := set(options.ops) - {op.full_name for op in op_db}:
        parser.error(f"no such op: {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore")

    def report(label: str, result: Result) -> None:
        print(f"{label}: {result if options.verbose else repr(result)}", flush=True)

    start = time.perf_counter()
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    ops = [op for op in op_db if not options.ops or op.full_name in options.ops]
    for op in ops[options.shard[0] - 1 :: options.shard[1]]:
        for dtype in options.dtype:
            by_op, by_sample = counts[f"{dtype} ops"], counts[f"{dtype} samples"]
            by_op.update(judge(op, dtype, options.samples, report, by_sample, options.device))
    columns = (*VERDICTS[1:], "skipped", "scaled, caught", "scaled, missed")
    print("\n" + " " * 13 + "".join(f"{column:>16}" for column in columns))
    for label, count in counts.items():
        print(f"{label:13}" + "".join(f"{count[column]:16}" for column in columns))
    print(f"\nPyTorch {torch.__version__}, {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()

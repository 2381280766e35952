"""Measures gradcheck's time, evaluations and memory, beside its peers and its targets."""

import argparse
import json
import math
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import speed_files
import speed_torch
from speed_table import Row, at_least, at_most, duration, print_table

PROGRAMS = Path(__file__).parents[2] / "build" / "bin"
DTYPES = ("f64", "f32", "bf16")
SQUARE = "1024x1024"


@dataclass
class Case:
    op: str
    shapes: str
    output_size: int = 2**20
    attrs: str = ""
    """Names and values, with blanks between."""

    @property
    def name(self) -> str:
        return f"{self.op} {self.shapes.split(',')[0]} {self.attrs}".strip()

    @property
    def size(self) -> int:
        shapes = (map(int, shape.split("x")) for shape in self.shapes.split(","))
        return self.output_size + sum(map(math.prod, shapes))

    def run(self, dtype: str, *flags: str, verdict: str | None = "pass", threads: int = 2) -> Any:
        attrs = ["--attr", *self.attrs.split()] if self.attrs else []
        words = [self.op, dtype, self.shapes, *attrs, *flags]
        result = json.loads(output_of("timed_case", *words, threads=threads))
        if verdict not in (None, result["verdict"]):
            raise RuntimeError(f"{' '.join(words)}: expected {verdict}, got {result['verdict']}")
        return result


GELU = Case("gelu", SQUARE)
RELU = Case("relu", SQUARE)
SOFTMAX = Case("softmax", SQUARE)
LAYER_NORM = Case("layer_norm", f"{SQUARE},1024,1024")
MATMUL = Case("matmul", "16384x64,64x64")
WINDOWED = (
    Case("conv2d", "4x4x256x256,4x4x3x3,4", attrs="padding 1"),
    Case("avg_pool2d", "16x16x64x64", 2**18),
    Case("max_pool2d", "16x16x64x64", 2**18),
    Case("max_pool2d", "16x16x64x64", 2**18, "kernel_size 3 stride 2 padding 1"),
)


def output_of(program: str, *arguments: str, threads: int = 2) -> str:
    environment = {**os.environ, "OMP_NUM_THREADS": str(threads)}
    return subprocess.check_output([PROGRAMS / program, *arguments], env=environment, text=True)


def run_catalogue(threads: int) -> dict[str, float]:
    start = time.perf_counter()
    output_of("gradcheck", "check", "--device", "cpu", threads=threads)
    return {"seconds": time.perf_counter() - start}


def on_one_thread_and_two(run: Callable[..., Any], rounds: int) -> list[Any]:
    """The quickest of each. They take turns, since a machine's speed drifts."""
    results = [run(threads=count) for _ in range(rounds) for count in (1, 2)]
    return [min(results[first::2], key=lambda result: result["seconds"]) for first in (0, 1)]


def ceres() -> Iterator[Row]:
    for op, peer in json.loads(output_of("ceres_probe")).items():
        own = Case(op, "1024").run("f64", "--repeats", "5")["seconds"]
        yield at_least(f"{op} 1024", f"{duration(peer)} / {duration(own)}", peer / own, 100)


def evaluations() -> Iterator[Row]:
    for case in (GELU, RELU, SOFTMAX, LAYER_NORM, MATMUL, *WINDOWED):
        inputs = case.shapes.count(",") + 1
        counts = [case.run(dtype)["evaluations"] / inputs for dtype in DTYPES]
        detail = ", ".join(f"{d} {count:.0f}" for d, count in zip(DTYPES, counts, strict=True))
        yield at_most(case.name, detail, max(counts), 12 if case in (GELU, RELU) else 64)


def overhead() -> Iterator[Row]:
    for dtype in DTYPES:
        result = SOFTMAX.run(dtype, "--repeats", "3", threads=1)
        inside = result["seconds_in_reference"]
        own = result["seconds"] - inside
        detail = f"{duration(own)} / {duration(inside)}"
        yield at_most(f"{SOFTMAX.name} {dtype}", detail, own / inside, 1)


def failures() -> Iterator[Row]:
    for case in (GELU, SOFTMAX, MATMUL):
        for dtype in DTYPES:
            passing = case.run(dtype, "--repeats", "2")["seconds"]
            failing = max(
                case.run(dtype, "--repeats", "2", "--fault", fault, verdict="fail")["seconds"]
                for fault in ("element", "scaled")
            )
            detail = f"{duration(failing)} / {duration(passing)}"
            yield at_most(f"{case.name} {dtype}", detail, failing / passing, 3)


def threads() -> Iterator[Row]:
    def row(name: str, one: float, two: float, remark: str = "") -> Row:
        return at_least(name, f"{duration(one)} / {duration(two)}{remark}", one / two, 1.7)

    for case, dtype in ((GELU, "f64"), (GELU, "f32"), (SOFTMAX, "f32"), (MATMUL, "f32")):
        one, two = on_one_thread_and_two(partial(case.run, dtype, "--repeats", "2"), 3)
        slowdown = two["seconds_in_reference"] / one["seconds_in_reference"]
        remark = f"; a reference call takes {slowdown:.2f} times as long"
        yield row(f"{case.name} {dtype}", one["seconds"], two["seconds"], remark)
    one, two = on_one_thread_and_two(run_catalogue, 10)
    yield row("the catalogue", one["seconds"], two["seconds"])


def memory() -> Iterator[Row]:
    for case in (GELU, RELU, SOFTMAX, LAYER_NORM, MATMUL, *WINDOWED):
        peaks = {
            name: case.run(dtype, *flags)["peak_bytes"] / (8 * case.size)
            for name, dtype, flags in (
                ("f64", "f64", []),
                ("bf16", "bf16", ["--f64-kernels"]),
                ("bf16 with a reference alone", "bf16", []),
            )
        }
        detail = ", ".join(f"{name} {peak:.1f}" for name, peak in peaks.items())
        yield at_most(case.name, detail, max(peaks.values()), 6)


def throwing() -> Iterator[Row]:
    def seconds(count: int) -> float:
        plugin = PROGRAMS.parent / "lib" / "libthrowing_ops.so"
        environment = {**os.environ, "THROWING_OPS": str(count)}
        command = [str(PROGRAMS / "gradcheck"), "check", "--plugin", str(plugin)]
        start = time.perf_counter()
        report = subprocess.run(command, env=environment, capture_output=True, text=True).stdout
        if f"{count} error" not in report:
            raise RuntimeError(f"expected {count} errors, got\n{report}")
        return time.perf_counter() - start

    for few in (10, 100):
        times = [min(seconds(count) for _ in range(2)) for count in (10 * few, few)]
        detail = " / ".join(map(duration, times))
        yield at_most(f"{10 * few} ops / {few}", detail, times[0] / times[1], 12)


def scaling() -> Iterator[Row]:
    for op in ("gelu", "softmax"):
        results = [
            Case(op, f"{rows}x1000").run("f32", "--repeats", "3") for rows in (200, 2000, 20000)
        ]
        for sizes, small, large in zip(
            ("2e6 / 2e5", "2e7 / 2e6"), results, results[1:], strict=False
        ):
            detail = f"{duration(large['seconds'])} / {duration(small['seconds'])}"
            yield at_most(
                f"{op} f32 {sizes}, time", detail, large["seconds"] / small["seconds"], 12
            )
            peaks = [each["peak_bytes"] / 2**20 for each in (large, small)]
            detail = f"{peaks[0]:.0f} MiB / {peaks[1]:.0f} MiB"
            yield at_most(f"{op} f32 {sizes}, memory", detail, peaks[0] / peaks[1], 12)


def windows() -> Iterator[Row]:
    seeds = range(8)
    for case in WINDOWED:
        results = [
            case.run("bf16", "--fault", "element", "--seed", str(seed), verdict=None)
            for seed in seeds
        ]
        found = sum(result["verdict"] == "fail" for result in results)
        median = statistics.median(result["seconds"] for result in results)
        yield at_least(case.name, f"{duration(median)} each", found, len(seeds))


def catalogue() -> Iterator[Row]:
    yield at_most("gradcheck check", "", run_catalogue(2)["seconds"], 10)


PARTS: dict[str, tuple[str, Callable[[], Iterator[Row]]]] = {
    "torch": ("PyTorch's gradcheck / gradcheck, f64", speed_torch.beside_slow_mode),
    "ceres": ("Ceres' Probe / gradcheck, f64", ceres),
    "calls": ("Forward calls of a passing f64 check", speed_torch.calls),
    "fast-mode": ("A passing f64 check / fast mode", speed_torch.beside_fast_mode),
    "bf16": ("A check in bf16 / in f64", speed_torch.in_bf16),
    "torch-failures": ("One element zeroed / the right kernel", speed_torch.failures),
    "many": ("Many inputs", speed_torch.many_inputs),
    "throwing": ("Many ops that throw", throwing),
    "gpt2": ("Peak memory in GB", speed_torch.gpt2_logits),
    "evaluations": ("Evaluations per input", evaluations),
    "overhead": ("Time outside the reference / inside", overhead),
    "failures": ("A failing case / the passing one", failures),
    "threads": ("1 thread / 2", threads),
    "memory": ("Peak memory / inputs and outputs in f64", memory),
    "scaling": ("10 times the elements", scaling),
    "windows": ("bf16 elements off by the rms that are found", windows),
    "catalogue": ("Seconds for the whole catalogue", catalogue),
    "diff": ("gradcheck diff / cmp on equal files, 1 GB each", speed_files.beside_cmp),
    "manifest": ("Seconds for a checkpoint of 100 GB", speed_files.manifests),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, help="Default: all")
    for part in parser.parse_args().parts or PARTS:
        title, rows = PARTS[part]
        print_table(title, rows())


if __name__ == "__main__":
    main()

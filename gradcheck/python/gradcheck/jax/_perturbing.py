"""Differentiates a function one kernel at a time, and hands the engine what each rounds, to move.

A kernel is a primitive, or a function with a custom derivative. What is rounded inside one's
backward pass is its own error.
"""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend import core

from gradcheck._core import Perturber
from gradcheck.jax import _host
from gradcheck.jax._flat import is_inexact, widened
from gradcheck.jax._widening import alone

_NARROW = ("float32", "float16", "bfloat16", "complex64")

Function = Callable[..., list[Array]]


def vjp(
    perturber: Perturber | None, function: Function, primals: Sequence[Array]
) -> tuple[list[Array], Callable[..., Any]]:
    program = _Program.of(perturber, function, primals)
    if program is None:
        return jax.vjp(function, *primals)
    tape = []
    for step in program.steps():
        results, pull_back = (
            jax.vjp(step.function, *step.operands) if step.operands else (step.function(), None)
        )
        if step.is_custom and pull_back is not None:
            pull_back = jax.tree.map(step.moved_if_saved, pull_back)
        program.write(step, results)
        if pull_back is not None:
            tape.append((step, results, pull_back))
    uses = Counter(cell for step, _, _ in tape for cell in step.sources)

    def pull_all_back(upstream: Sequence[Array]) -> list[Array]:
        sums: dict[_Cell, Array] = {}

        def add(cell: _Cell, gradient: Array) -> None:
            sums[cell] = sums[cell] + gradient if cell in sums else gradient

        for cell, seed in zip(program.outputs, upstream, strict=True):
            add(cell, seed)
        for step, results, pull_back in reversed(tape):
            received = [
                sums.get(cell, jnp.zeros_like(y))
                for cell, y in zip(step.targets, results, strict=True)
            ]
            for cell, gradient in zip(step.sources, pull_back(received), strict=True):
                is_whole = cell in program.inputs and uses[cell] == 1
                add(
                    cell,
                    gradient
                    if is_whole or _only_moved(gradient, received)
                    else program.moved(gradient),
                )
        return [sums.get(cell, jnp.zeros_like(cell.value)) for cell in program.inputs]

    return [cell.value for cell in program.outputs], pull_all_back


def jvp(
    perturber: Perturber | None,
    function: Function,
    primals: Sequence[Array],
    tangents: Sequence[Array],
) -> list[Array]:
    program = _Program.of(perturber, function, primals)
    if program is None:
        return list(jax.jvp(function, list(primals), list(tangents))[1])
    known = dict(zip(program.inputs, tangents, strict=True))
    for step in program.steps():
        received = [known[cell] for cell in step.sources]
        results, passed = jax.jvp(step.function, step.operands, received)
        program.write(step, results)
        for cell, tangent in zip(step.targets, passed, strict=True):
            known[cell] = tangent if _only_moved(tangent, received) else program.moved(tangent)
    return [known.get(cell, jnp.zeros_like(cell.value)) for cell in program.outputs]


class _Cell:
    """One value of a running program. A live one has a derivative."""

    def __init__(self, value: Any = None, is_live: bool = False) -> None:
        self.value, self.is_live = value, is_live


class _Step:
    """One kernel, as a function from its live operands to its inexact results."""

    def __init__(self, program: "_Program", jaxpr: Any, equation: Any, cells: list[_Cell]) -> None:
        self._program, self._cells, self._primitive = program, cells, equation.primitive
        self._run = alone(jaxpr, equation)
        self.is_custom = "custom_vjp" in self._primitive.name
        stops = self._primitive.name == "stop_gradient" or not any(
            is_inexact(v.aval) for v in equation.outvars
        )
        self.sources = [cell for cell in cells if cell.is_live and not stops]
        self.operands = [cell.value for cell in self.sources]
        self.results = [_Cell(y) for y in self._run(*(cell.value for cell in cells))]
        self.targets = [cell for cell in self.results if is_inexact(cell.value)]

    def function(self, *operands: Array) -> list[Array]:
        given = iter(operands)
        values = [next(given) if cell in self.sources else cell.value for cell in self._cells]
        return [y for y in self._run(*values) if is_inexact(y)]

    def unrounded(self) -> Sequence[Array | None]:
        """The results in f64, if that is safe to ask for."""
        if hasattr(jax.lax, f"{self._primitive.name}_p"):
            with jax.enable_x64(True), suppress(Exception):
                operands = [widened(jnp.asarray(cell.value)) for cell in self._cells]
                is_cast = self._primitive.name == "convert_element_type"
                results = (
                    [operands[0].astype(jnp.result_type(operands[0], float))]
                    if is_cast
                    else self._run(*operands)
                )
                return [
                    y if y.dtype in (jnp.float64, jnp.complex128) else None
                    for y in results
                    if is_inexact(y)
                ]
        return [None] * len(self.targets)

    def moved_if_saved(self, residual: Any) -> Any:
        is_operand = any(jnp.array_equal(residual, cell.value) for cell in self._cells)
        return residual if is_operand else self._program.moved(residual)


class _Program:
    def __init__(self, perturber: Perturber, closed: Any, primals: Sequence[Array]) -> None:
        self._perturber, self._closed = perturber, closed
        self.inputs = [_Cell(x, True) for x in primals]
        self.outputs: list[_Cell] = []

    @staticmethod
    def of(
        perturber: Perturber | None, function: Function, primals: Sequence[Array]
    ) -> "_Program | None":
        """None if there is nothing to move, or the function needs concrete values."""
        try:
            return (
                None
                if perturber is None
                else _Program(perturber, jax.make_jaxpr(function)(*primals), primals)
            )
        except jax.errors.JAXTypeError:
            return None

    def steps(self) -> Iterator[_Step]:
        """Each must be written before the next is taken."""
        self.outputs = yield from self._walk(self._closed, self.inputs)

    def write(self, step: _Step, results: Sequence[Array]) -> None:
        for cell, y, unrounded in zip(step.targets, results, step.unrounded(), strict=True):
            cell.value, cell.is_live = self.moved(y, unrounded), bool(step.sources)

    def moved(self, value: Any, unrounded: Array | None = None) -> Any:
        if not isinstance(value, Array) or str(value.dtype) not in _NARROW or value.size == 0:
            return value
        exact = None if unrounded is None else _host.for_engine(unrounded)
        result = self._perturber.moved(_host.for_engine(value), exact)
        return jax.device_put(_host.from_engine(result), value.sharding)

    def _walk(self, closed: Any, inputs: Sequence[_Cell]) -> Generator[_Step, None, list[_Cell]]:
        jaxpr = closed.jaxpr
        cells = dict(
            zip(
                [*jaxpr.constvars, *jaxpr.invars],
                [*map(_Cell, closed.consts), *inputs],
                strict=True,
            )
        )

        def read(atom: Any) -> _Cell:
            return (
                _Cell(jnp.asarray(atom.val, atom.aval.dtype))  # type: ignore[attr-defined]
                if isinstance(atom, core.Literal)
                else cells[atom]
            )

        for equation in jaxpr.eqns:
            operands = [read(atom) for atom in equation.invars]
            if equation.primitive.name == "jit":
                results = yield from self._walk(equation.params["jaxpr"], operands)
            else:
                step = _Step(self, jaxpr, equation, operands)
                yield step
                results = step.results
            cells.update(zip(equation.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]


def _only_moved(passed: Array, received: Sequence[Array]) -> bool:
    def sizes(array: Array) -> Any:
        return np.abs(np.asarray(array).astype(complex)).ravel()

    return bool(np.isin(sizes(passed), np.concatenate([[0], *map(sizes, received)])).all())

"""gradcheck.jax.audit."""

import inspect
import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from gradcheck import _audit, _names, _result, _saved_failures
from gradcheck._audit import FAILURES, MEMORY_LIMIT, Audit, OpResult, Settings, Site
from gradcheck._options import ConfigLike, Options
from gradcheck._result import Result
from gradcheck._saved_failures import Address
from gradcheck.jax import _check, _flat

# JAX traces a function anew under each value of this, so that no cache hides a call.
_audit_number = jax.make_user_context(default_value=None)
_numbers = itertools.count()


def audit(
    fn: Callable[..., Any],
    args: Any,
    *,
    seed: int = 0,
    config: ConfigLike = None,
    skip: Iterable[str] = (),
    builtin: bool = False,
    memory_limit: float = MEMORY_LIMIT,
    out: Path | str | None = FAILURES,
) -> Audit:
    """Checks each custom_vjp and custom_jvp that `fn(*args)` reaches, at its real arguments.

    `fn` is a loss or a model, which is differentiated here, or a step that takes gradients itself.
    The keywords are those of gradcheck.torch.audit.
    """
    settings = Settings.parse(seed, config, skip, builtin, memory_limit, out)
    flat, recorder, found = _flat.of_call(fn, args), _Recorder(settings), Audit()
    # Copies, since a step may donate its arguments.
    function, primals = _flat.of_inexact(
        lambda arrays: flat.call(list(map(jnp.copy, arrays))), [x.array for x in flat.leaves]
    )
    with recorder.recording():
        function(*primals)
        jax.effects_barrier()
        recorder.is_counting = False
        if not all(group.call for group in recorder.groups()):
            # A step that takes its own gradients need not have a derivative itself.
            with suppress(*[Exception] * any(group.call for group in recorder.groups())):
                outputs, pull_back = jax.vjp(function, *primals)
                pull_back([_upstream_of(y, seed) for y in outputs])
            jax.effects_barrier()
    found._check([partial(_check_group, group, settings) for group in recorder.groups()])
    return found


def replay(op: Callable[..., Any], path: Path | str) -> Result:
    """Checks `op` at a call that an audit saved. The file is a pickle, so it must be trusted."""
    saved = pickle.loads(Path(path).read_bytes())
    _saved_failures.require_format(saved, path)
    return _check_call(op, _Call(**saved["call"]), Settings.parse(**saved["settings"]).options)


@dataclass
class _Call:
    arguments: tuple[Any, ...]
    traced: list[int]
    """The places of the arrays, among the leaves of the arguments."""
    moving: list[int]
    """Those of them that get a gradient."""
    upstream: list[Any]
    """For each inexact leaf of the outputs. None if no gradient came back to it."""


@dataclass
class _Group:
    op: Any
    site: Site
    call: _Call | None = None
    why_not: str = "no gradient reached it"
    verdict: str = "skipped"


@dataclass
class _Recorder:
    settings: Settings
    is_counting: bool = True
    _groups: dict[tuple[Any, ...], _Group] = field(default_factory=dict)
    _kept_bytes: int = 0
    _depth: int = 0

    def groups(self) -> list[_Group]:
        """An op that is only evaluated somewhere is left out, if it is checked elsewhere."""
        checked = {id(each.op) for each in self._groups.values() if each.call}
        return [
            each
            for each in self._groups.values()
            if each.call or each.verdict != "skipped" or id(each.op) not in checked
        ]

    @contextmanager
    def recording(self) -> Iterator[None]:
        def calling(call: Any) -> Any:
            return lambda op, *args, **kwargs: self._observed(call, op, args, kwargs)

        with ExitStack() as stack:
            stack.enter_context(_audit_number(next(_numbers)))
            for kind in (jax.custom_vjp, jax.custom_jvp):
                stack.enter_context(patch.object(kind, "__call__", calling(kind.__call__)))
            yield

    def _observed(self, call: Any, op: Any, args: Any, kwargs: Any) -> Any:
        module = str(getattr(op.fun, "__module__", ""))
        is_left_out = module == __name__ or (
            module.startswith("jax.") and not self.settings.builtin
        )
        if is_left_out or self._is_inside_op():
            return call(op, *args, **kwargs)
        bound = inspect.signature(op.fun).bind(*args, **kwargs)
        bound.apply_defaults()
        self._depth += 1
        try:
            outputs = call(op, *args, **kwargs)
        finally:
            self._depth -= 1
        return self._tapped(op, bound.args, outputs)

    def _is_inside_op(self) -> bool:
        """A rule calls its own function, and JAX may run it long after the op."""
        rules = {
            getattr(inspect.unwrap(rule), "__code__", None)
            for group in self._groups.values()
            for name in ("fwd", "bwd", "jvp")
            if (rule := getattr(group.op, name, None))
        }
        return self._depth > 0 or any(frame.f_code in rules for frame in _audit.frames())

    def _tapped(self, op: Any, arguments: tuple[Any, ...], outputs: Any) -> Any:
        """The outputs. Their backward pass hands over its gradients, with the op's arguments."""
        leaves, structure = jax.tree.flatten(arguments)
        traced = [i for i, x in enumerate(leaves) if isinstance(x, jax.Array)]
        fixed = [None if i in traced else x for i, x in enumerate(leaves)]
        group = self._group_of(op, leaves, traced, fixed)
        results, shape = jax.tree.flatten(outputs)
        inexact = [k for k, y in enumerate(results) if _flat.is_inexact(y)]

        def keep(moving: list[int], arrays: Sequence[Any], upstream: list[Any]) -> None:
            size = sum(x.nbytes for x in jax.tree.leaves((arrays, upstream)))
            if group.call or self._kept_bytes + size > self.settings.memory_limit:
                group.why_not = "its arguments would not fit in the memory limit"
                group.verdict = "inconclusive"
                return
            self._kept_bytes += size
            given = dict(zip(traced, arrays, strict=True))
            values = jax.tree.unflatten(structure, [given.get(i, x) for i, x in enumerate(fixed)])
            group.call = _Call(values, traced, moving, upstream)

        @jax.custom_vjp
        def tap(passed: list[Any], arrays: list[Any]) -> list[Any]:
            return passed

        def forward(passed: list[Any], arrays: list[Any]) -> Any:
            # The keys are static, and so reach the backward pass as they are.
            marks = {i: None for i, x in zip(traced, arrays, strict=True) if x.perturbed}
            return [y.value for y in passed], ([x.value for x in arrays], marks)

        def backward(saved: Any, upstream: list[Any]) -> Any:
            found = [None if isinstance(v, SymbolicZero) else v for v in upstream]
            moving = [i for i in saved[1] if _flat.is_inexact(leaves[i])]
            jax.debug.callback(partial(keep, moving), saved[0], found)
            return found, [None] * len(traced)

        tap.defvjp(forward, backward, symbolic_zeros=True)
        tapped = tap([results[k] for k in inexact], [leaves[i] for i in traced])
        given = dict(zip(inexact, tapped, strict=True))
        return jax.tree.unflatten(shape, [given.get(k, y) for k, y in enumerate(results)])

    def _group_of(self, op: Any, leaves: list[Any], traced: list[int], fixed: list[Any]) -> _Group:
        kinds = tuple((leaves[i].shape, leaves[i].dtype) for i in traced)
        numbers = tuple(repr(x) for x in fixed if type(x) in (int, float))
        others = tuple(x if isinstance(x, bool | str) else type(x) for x in fixed)
        kind: tuple[Any, ...] = (op, kinds, others)
        variants = [each for each in self._groups if each[:3] == kind]
        is_full = len(variants) == _audit.MOST_VARIANTS and (*kind, numbers) not in variants
        floats = [dtype for _, dtype in kinds if str(dtype) in _flat.FLOATS] or [np.dtype("f4")]
        site = Site(
            op=_names.function_name(op.fun),
            source=_flat.rule_source(op),
            call_site=_audit.call_site(),
            dtype=_names.short_dtype(min(floats, key=lambda dtype: dtype.itemsize)),
            shapes=tuple(shape for shape, _ in kinds),
        )
        group = self._groups.setdefault(
            variants[0] if is_full else (*kind, numbers), _Group(op, site)
        )
        group.site.calls += self.is_counting
        return group


def _upstream_of(y: jax.Array, seed: int) -> jax.Array:
    """1 for a loss."""
    return (
        jax.random.normal(jax.random.key(seed % 2**31), y.shape, y.dtype) if y.ndim else y * 0 + 1
    )


def _check_group(group: _Group, settings: Settings) -> OpResult:
    if settings.skips(group.site.op):
        return _audit.not_checked(group.site, "it is left out by name", "skipped")
    if not (call := group.call):
        return _audit.not_checked(group.site, group.why_not, group.verdict)
    try:
        result = OpResult.of(group.site, _check_call(group.op, call, settings.options))
    except (NotImplementedError, ValueError) as refusal:
        return _audit.not_checked(group.site, str(refusal))
    if isinstance(result.exception, jax.errors.UnexpectedTracerError):
        return _audit.not_checked(group.site, "it closes over a traced value")
    if result.verdict != "fail" or settings.out is None:
        return result

    def serialised() -> bytes:
        used = {"seed": settings.options.seed, "config": asdict(settings.options.config)}
        return pickle.dumps(
            {"format": _saved_failures.FORMAT, "call": vars(call), "settings": used}
        )

    function = group.op.fun
    address = Address(function.__module__, getattr(function, "__qualname__", "<unnamed>"))
    return _saved_failures.with_test_file(result, settings.out, "jax", ".pkl", address, serialised)


def _on_default_device(array: Any) -> Any:
    """A callback gets its arrays on the CPU, where a rule would run other kernels."""
    return jax.device_put(array, jnp.zeros(()).device)


def _check_call(op: Any, call: _Call, options: Options) -> Result:
    paths, structure = jax.tree.flatten_with_path(call.arguments)
    leaves = [_on_default_device(x) if i in call.traced else x for i, (_, x) in enumerate(paths)]
    used = [k for k, v in enumerate(call.upstream) if v is not None]

    def run(*moving: Any) -> Any:
        given = dict(zip(call.moving, moving, strict=True))
        # In f64, the op must not meet a narrower array.
        is_wide = all(x.dtype in (jnp.float64, jnp.complex128) for x in moving)
        values = [
            given.get(i, _flat.widened(x) if is_wide and i in call.traced else x)
            for i, x in enumerate(leaves)
        ]
        results = jax.tree.leaves(op(*jax.tree.unflatten(structure, values)))
        outputs = [y for y in results if _flat.is_inexact(y)]
        return outputs[0] if len(outputs) == 1 else {k: outputs[k] for k in used}

    arguments = _names.argument_names(op, len(call.arguments))
    names = [
        arguments[paths[i][0][0].idx] + jax.tree_util.keystr(paths[i][0][1:]) for i in call.moving
    ]
    fn = _names.renamed(run, _names.function_name(op), names)
    check = partial(_check.check_with, fn, tuple(leaves[i] for i in call.moving))
    upstream = [jnp.asarray(call.upstream[k]) for k in used]
    is_usable = any(v.any() for v in upstream) and all(jnp.isfinite(v).all() for v in upstream)
    at_recorded = partial(check, replace(options, upstream=upstream, has_passed=True))
    result = _audit.at_both_upstreams(check(options), at_recorded if is_usable else None)
    if len(used) < len(call.upstream):
        return _result.with_remark(result, "outputs that got no gradient were left out")
    return result

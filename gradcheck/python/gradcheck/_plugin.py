"""Ops for `gradcheck --plugin ops.py`. plugin.cpp reads their fields."""

import importlib.util
import json
import sys
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypedDict

from gradcheck import _names, _result
from gradcheck._core import Domain, FuzzDraw
from gradcheck._options import (
    Catalogue,
    Config,
    DomainLike,
    Options,
    Reference,
    domain_of,
    names_of,
)
from gradcheck._result import Result

Shapes: TypeAlias = Sequence[Sequence[int]]
ShapesAndAttrs: TypeAlias = Shapes | tuple[Shapes, Mapping[str, Any]]


def _with_attrs(given: ShapesAndAttrs) -> tuple[Any, Any]:
    if len(given) == 2 and isinstance(given[1], Mapping):
        return given[0], dict(given[1])
    return given, {}


@dataclass(frozen=True)
class Op(ABC):
    """A function for the command to check and fuzz. It is called as `fn(*inputs, **attrs)`."""

    name: str
    fn: Callable[..., Any]
    _: KW_ONLY
    inputs: Iterable[str] | Mapping[str, DomainLike] = ("x",)
    """The names of the tensor arguments, or each one's domain."""
    attrs: Mapping[str, Any] = field(default_factory=dict)
    """Keyword arguments, with their defaults."""
    attr_choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    examples: Sequence[ShapesAndAttrs] = ()
    """Each is one shape per input, or a pair of those and attributes."""
    fuzz_shapes: str | Callable[[FuzzDraw], ShapesAndAttrs] = "like_examples"
    """"elementwise", "broadcast", "reduction", "rowwise", or a function that gives an example."""
    dtypes: Iterable[Any] = ("f32",)
    devices: Sequence[str] = ("cpu",)
    reference: Reference = None
    """This and the rest are as in check(). A reference and a surrogate get the attributes too."""
    order: int = 1
    modes: Iterable[str] = ("rev",)
    properties: Iterable[str] = ()
    surrogate: Callable[..., Any] | None = None
    arithmetic: str | None = None
    quantised: str = "operands"
    rounding: str = "nearest"
    known_loss: Mapping[str, tuple[float, str]] = field(default_factory=dict)
    """By dtype, such as "f32"."""

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise TypeError(f"{self.name}: fn must be a function, got {self.fn!r}")
        for name in ("devices", "modes", "properties"):
            object.__setattr__(self, name, names_of(getattr(self, name)))
        self._options(0, Config())
        if unknown := set(self.known_loss) - {
            "f64",
            "f32",
            "f16",
            "bf16",
            "f8_e4m3",
            "f8_e5m2",
            "c128",
            "c64",
        }:
            raise ValueError(
                f"{self.name}: known_loss expected dtypes such as 'f32', got {unknown}"
            )

    @abstractmethod
    def _why_unavailable(self, device: str) -> str | None:
        """The framework needs no CUDA in this package."""

    @abstractmethod
    def _tensor(self, array: Any, device: str, wants_gradient: bool) -> Any:
        """From a DLPack array on the host."""

    @abstractmethod
    def _tiled(self, tile: Any, outputs: Any) -> list[Any]:
        """A vector, repeated to fill each floating-point output."""

    @abstractmethod
    def _run(self, fn: Callable[..., Any], inputs: Sequence[Any], options: Options) -> Result: ...

    def _context(self, dtype: str) -> AbstractContextManager[Any]:
        return nullcontext()

    @property
    def _inputs(self) -> list[tuple[str, Domain | None]]:
        if isinstance(self.inputs, Mapping):
            return [(name, domain_of(domain)) for name, domain in self.inputs.items()]
        return [(name, None) for name in names_of(self.inputs)]

    @property
    def _dtypes(self) -> list[str]:
        return [
            getattr(each, "__name__", str(each)).split(".")[-1] for each in names_of(self.dtypes)
        ]

    @property
    def _examples(self) -> list[tuple[Any, Any]]:
        return [_with_attrs(example) for example in self.examples]

    @property
    def _fuzz_shapes(self) -> str | Callable[[FuzzDraw], tuple[Any, Any]]:
        generator = self.fuzz_shapes
        return (
            generator if isinstance(generator, str) else lambda draw: _with_attrs(generator(draw))
        )

    def _options(self, seed: int, config: Config) -> Options:
        return Options.parse(
            self.reference,
            self.order,
            self.modes,
            seed,
            self.properties,
            None,
            None,
            config,
            self.surrogate,
        )

    def _named(self, function: Callable[..., Any], attrs: Mapping[str, Any]) -> Callable[..., Any]:
        """With the attributes bound, and the op's names for reports."""
        names = [name for name, _ in self._inputs]
        return _names.renamed(partial(function, **attrs), self.name, names)

    def _check(self, case: "Case") -> str:
        """Gives the case's entry of a JSON report."""
        attrs = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in case["attrs"].items()
        }
        loss = self.known_loss.get(case["dtype"])
        config = Config(
            **case["config"],
            arithmetic=self.arithmetic,
            quantised=self.quantised,
            rounding=self.rounding,
            known_loss=loss,
        )
        options = self._options(case["seed"], config)
        reference = options.reference
        if isinstance(reference, Catalogue):
            reference = Catalogue(reference.name, **(reference.attrs or attrs))
        elif reference is not None:
            reference = self._named(reference, attrs)
        fn = self._named(self.fn, attrs)
        with self._context(case["dtype"]):
            inputs = [
                self._tensor(array, case["device"], wanted)
                for array, wanted in zip(case["inputs"], case["wanted"], strict=True)
            ]
            upstream = [self._tensor(array, case["device"], False) for array in case["upstream"]]
            if case["upstream_is_tile"]:
                upstream = self._tiled(
                    upstream[0],
                    fn(*(self._tensor(array, case["device"], False) for array in case["inputs"])),
                )
            options = replace(
                options,
                reference=reference,
                surrogate=self.surrogate and self._named(self.surrogate, attrs),
                properties=tuple(dict.fromkeys([*case["properties"], *options.properties])),
                domains=[
                    domain if wanted else None
                    for (_, domain), wanted in zip(self._inputs, case["wanted"], strict=True)
                ],
                upstream=upstream or None,
                is_isolated=True,
            )
            return json.dumps(_result.as_entry(self._run(fn, inputs, options)))


class Case(TypedDict):
    dtype: str
    device: str
    inputs: list[Any]
    wanted: list[bool]
    upstream: list[Any]
    upstream_is_tile: bool
    attrs: dict[str, Any]
    seed: int
    properties: list[str]
    config: dict[str, Any]


def load(path: str) -> list[Op]:
    """Runs a file as a module, with its folder on the import path, and gives its list OPS."""
    file = Path(path).resolve()
    name = file.stem if file.stem not in sys.modules else f"gradcheck_plugin_{len(sys.modules)}"
    spec = importlib.util.spec_from_file_location(name, file)
    if not file.is_file() or spec is None or spec.loader is None:
        raise FileNotFoundError("no such file")
    sys.path.insert(0, str(file.parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception:
        traceback.print_exc()
        raise
    ops = getattr(module, "OPS", None)
    if not isinstance(ops, list | tuple) or not all(isinstance(op, Op) for op in ops):
        raise TypeError("expected a list OPS of gradcheck.torch.Op or gradcheck.jax.Op")
    return list(ops)

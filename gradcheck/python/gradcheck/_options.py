"""The keywords that every front's check() takes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from gradcheck import _core
from gradcheck._core import Domain


@dataclass(frozen=True, kw_only=True)
class Config:
    """The settings of a check. Those with no description are as in the C++ GradientCheckConfig."""

    step: float | None = None
    rtol: float | None = None
    """Either tolerance replaces the error model with |error| <= atol + rtol * |truth|."""
    atol: float | None = None
    stencil: str = "automatic"
    max_evaluations: int | None = None
    groups: int | None = None
    precision: str = "automatic"
    budget_scale: float = 1.0
    strict_f64: bool = False
    probe_on_host: bool = False
    threads: int = 0
    time_limit: float | None = None
    """In seconds. A check that is not done by then is inconclusive."""
    arithmetic: str | None = None
    """"f32", "tf32", "f16" or "bf16": judges gradients as no more precise than this. By default it
    is read from the framework. For a kernel that quantises, "fp8", "mxfp8", "mxfp4", "nvfp4" or
    "int8"."""
    quantised: str = "operands"
    """Or "intermediates", if it also quantises values that it has computed or rotated."""
    rounding: str = "nearest"
    """Or "stochastic", to judge the mean over seeds too."""
    known_loss: tuple[float, str] | None = None
    """A factor on the budgets, and the reason for it. Every report gives both."""
    max_resolution: float | None = None
    """A pass at a coarser resolution than this is inconclusive."""


_PRESETS = {
    "default": Config(),
    "strict": Config(strict_f64=True),
    "relaxed": Config(budget_scale=4),
    "fast": Config(groups=4, precision="double"),
}


class Catalogue:
    """The reference of a catalogue op, with attributes: `Catalogue("softmax", axis=0)`."""

    def __init__(self, name: str, /, **attrs: bool | int | float | str | Sequence[int]) -> None:
        self.name = name
        self.attrs = attrs


Reference: TypeAlias = Callable[..., Any] | str | Catalogue | None
DomainLike: TypeAlias = Domain | str | None
Domains: TypeAlias = DomainLike | Sequence[DomainLike] | Mapping[Any, DomainLike]
ConfigLike: TypeAlias = Config | str | Mapping[str, Any] | None

DEFAULT_PROPERTIES = (
    "NumericalConsistency",
    "Finiteness",
    "ShapeConsistency",
    "ForwardConsistency",
    "BufferSafety",
)


@dataclass(frozen=True)
class Options:
    reference: Callable[..., Any] | Catalogue | None = None
    order: int = 1
    modes: tuple[str, ...] = ("rev",)
    seed: int = 0
    properties: tuple[str, ...] = DEFAULT_PROPERTIES
    domains: Domains = None
    upstream: Any = None
    config: Config = field(default_factory=Config)
    overwrites: tuple[str | int, ...] = ()
    surrogate: Callable[..., Any] | None = None
    has_passed: bool = False
    """The function has passed at drawn upstream gradients, so only the given one is tried."""
    is_isolated: bool = False
    """The process is a worker, whose CUDA context nobody else needs."""

    @staticmethod
    def parse(
        reference: Reference,
        order: int,
        modes: Iterable[str],
        seed: int,
        properties: Iterable[str] | None,
        domains: Domains,
        upstream: Any,
        config: ConfigLike,
        surrogate: Callable[..., Any] | None = None,
    ) -> "Options":
        """Raises ValueError or TypeError for a value that check() does not take."""
        if isinstance(reference, str):
            reference = Catalogue(reference)
        if not (reference is None or callable(reference) or isinstance(reference, Catalogue)):
            raise TypeError(
                f"reference must be a function or a catalogue op's name, got {reference!r}"
            )
        if not (surrogate is None or callable(surrogate)):
            raise TypeError(f"surrogate must be a function, got {surrogate!r}")
        modes = names_of(modes)
        if not modes or not set(modes) <= {"rev", "fwd"}:
            raise ValueError(f"modes must be 'rev', 'fwd' or both, got {modes}")
        if order not in (1, 2):
            raise ValueError(f"order must be 1 or 2, got {order!r}")
        if not 0 <= seed < 2**64:
            raise ValueError(f"seed must be at least 0 and below 2**64, got {seed!r}")
        names = [*DEFAULT_PROPERTIES]
        for given in names_of(properties or ()):
            names += _core.property_names() if given == "all" else [given]
        return Options(
            reference,
            order,
            modes,
            seed,
            tuple(dict.fromkeys(names)),
            domains,
            upstream,
            _config(config),
            surrogate=surrogate,
        )


def names_of(given: Iterable[Any] | int) -> tuple[Any, ...]:
    return (given,) if isinstance(given, str | int) else tuple(given)


def _config(given: ConfigLike) -> Config:
    if isinstance(given, Config):
        return given
    if not isinstance(given, str):
        return Config(**(given or {}))
    if given not in _PRESETS:
        raise ValueError(f"unknown config {given!r}; expected one of: {', '.join(_PRESETS)}")
    return _PRESETS[given]


def domains_of(domains: Domains, inputs: Sequence[tuple[str, int | None]]) -> list[Domain | None]:
    """One for each input, which is a name and the position of the argument that holds it."""
    if domains is None or isinstance(domains, Domain | str):
        return [domain_of(domains)] * len(inputs)
    by_key: Mapping[Any, DomainLike] = (
        domains if isinstance(domains, Mapping) else dict(enumerate(domains))
    )
    for key, domain in by_key.items():
        if domain is not None and not any(key in keys for keys in inputs):
            names = ", ".join(name for name, _ in inputs)
            raise ValueError(
                f"domains: {key!r} is no input that gets a gradient; those are: {names}"
            )
    return [domain_of(by_key.get(name, by_key.get(position))) for name, position in inputs]


def domain_of(given: DomainLike) -> Domain | None:
    if given is None or isinstance(given, Domain):
        return given
    names = (
        "normal",
        "positive",
        "nonzero",
        "distinct",
        "simplex",
        "symmetric",
        "positive_definite",
    )
    if given not in names:
        raise ValueError(f"expected a Domain or one of: {', '.join(names)}; got {given!r}")
    domain: Domain = getattr(Domain, given)()
    return domain

"""CUDA's mathematical library, as functions of f64 arrays."""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from gradcheck.triton._formats import Array

_Function = Callable[..., Array]


def _of_scalars(function: Callable[[float], float], undefined: float = math.nan) -> _Function:
    def guarded(x: float) -> float:
        try:
            return function(x)
        except OverflowError:
            return math.inf
        except ValueError:
            return undefined

    return np.vectorize(guarded, otypes=[np.float64])


def _norm(*parts: Array) -> Array:
    norm: Array = np.hypot.reduce(parts)
    return norm


_erfc, _quantile = _of_scalars(math.erfc), _of_scalars(NormalDist().inv_cdf)
_NAMED_ALIKE = (
    "abs floor ceil trunc rint sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh "
    "tanh hypot fmod copysign isnan isinf signbit"
)

FUNCTIONS: dict[str, _Function] = {
    **{name: getattr(np, name) for name in _NAMED_ALIKE.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sinh", "cosh", "tanh")},
    "add_rn": np.add,
    "sub_rn": np.subtract,
    "mul_rn": np.multiply,
    "div_rn": np.divide,
    "rcp_rn": np.reciprocal,
    "pow": np.power,
    "nearbyint": np.rint,
    "finitef": np.isfinite,
    "isfinited": np.isfinite,
    "norm3d": _norm,
    "norm4d": _norm,
    "erf": _of_scalars(math.erf),
    "erfc": _erfc,
    "lgamma": _of_scalars(math.lgamma, undefined=math.inf),
    "tgamma": _of_scalars(math.gamma),
    "normcdfinv": _quantile,
    "normcdf": lambda x: _erfc(-x / math.sqrt(2)) / 2,
    "erfinv": lambda x: _quantile((1 + x) / 2) / math.sqrt(2),
    "erfcinv": lambda x: -_quantile(x / 2) / math.sqrt(2),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "rhypot": lambda a, b: 1 / np.hypot(a, b),
    "exp10": lambda x: 10.0**x,
    "sinpi": lambda x: np.sin(np.pi * np.fmod(x, 2)),
    "cospi": lambda x: np.cos(np.pi * np.fmod(x, 2)),
    "round": lambda x: np.trunc(x) + np.trunc(2 * (x - np.trunc(x))),
    "saturatef": lambda x: np.fmin(np.fmax(x, 0), 1),
    "fdim": lambda a, b: np.maximum(a - b, 0),
    "ldexp": lambda x, n: np.ldexp(x, n.astype(np.int32)),
    "fma": lambda a, b, c: a * b + c,
}
# The fast ones are as accurate here as the others.
FUNCTIONS |= {
    **{f"fast_{name}f": FUNCTIONS[name] for name in ("exp", "exp10", "log", "log2", "log10")},
    **{f"fast_{name}f": FUNCTIONS[name] for name in ("sin", "cos", "tan", "tanh", "pow")},
    **{f"{name}_rn": FUNCTIONS[name] for name in ("sqrt", "rsqrt", "fma")},
    "fast_dividef": np.divide,
    "scalbn": FUNCTIONS["ldexp"],
}

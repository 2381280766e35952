"""Launches an autotuned Triton kernel under a config of the check's choice. Nothing is timed."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from gradcheck import _launches, _result
from gradcheck._result import Result

MOST_CONFIGS = 16
_REFUSALS = ("DoesNotCompile", "CompileTimeAssertionFailure", "OutOfResources", "PTXASError")
_Settings = tuple[str, ...]


@dataclass
class Tuning:
    turn: int = 0
    """Each kernel takes this one of its configs. One that has fewer starts again."""
    is_for_truth: bool = False
    """The truth keeps the first config, so that each other one has to give the same values."""
    counts: dict[Any, int] = field(default_factory=dict)
    """How many configs each kernel that ran could choose from."""
    used: dict[Any, str] = field(default_factory=dict)
    """For each of those that had a choice: its name and its last config."""


_tunings = [Tuning()]


@contextmanager
def tuned() -> Iterator[Tuning]:
    tuner: Any = getattr(sys.modules.get("triton.runtime.autotuner"), "Autotuner", None)
    run = tuner and tuner.run
    _tunings.append(Tuning())
    if tuner:
        tuner.run = run_chosen_config
    try:
        yield _tunings[-1]
    finally:
        _tunings.pop()
        if tuner:
            tuner.run = run


def under_each_config(tuning: Tuning, check: Callable[[], Result]) -> Result:
    """Up to the first that does not pass, since which one a GPU would pick is not known."""
    results: list[Result] = []
    while len(results) < min(max(tuning.counts.values(), default=1), MOST_CONFIGS):
        tuning.turn = len(results)
        results.append(check())
        if not results[-1].passed:
            break
    if not tuning.used:
        return results[0]
    *earlier, last = results
    count = max(tuning.counts.values())
    if last.passed:
        share = "all" if len(results) == count else f"{len(results)} of"
        remark = f"it passes under {share} {count} autotune configs"
    else:
        remark = f"this is autotune config {len(results)} of {count}: "
        remark += "; ".join(tuning.used.values()) + "; those before it pass" * bool(earlier)
    return _result.with_remark(_result.after(earlier, last), remark)


def run_chosen_config(tuner: Any, *args: Any, **kwargs: Any) -> Any:
    """Takes the place of Autotuner.run. It too passes over a config that does not compile."""
    tuning, named = _tunings[-1], dict(zip(tuner.arg_names, args, strict=False))
    configs = tuner.configs
    if len(configs) > 1 and tuner.early_config_prune:
        configs = tuner.early_config_prune(configs, named, **kwargs)
    choices = _most_varied_first({_settings(tuner, config): config for config in configs})
    tuning.counts[tuner] = max(len(choices), tuning.counts.get(tuner, 0))
    first = 0 if tuning.is_for_truth else tuning.turn % len(choices)
    *others, last = choices[first:] + choices[:first]

    def run(settings: _Settings, config: Any) -> Any:
        if len(choices) > 1 and not tuning.is_for_truth:
            tuning.used[tuner] = f"{tuner.base_fn.__name__} with {', '.join(settings)}"
        tuner.best_config = config
        if config.pre_hook:
            config.pre_hook({**named, **kwargs, **config.all_kwargs()})
        return tuner.fn.run(*args, **kwargs, **config.all_kwargs())

    for choice in others:
        try:
            return run(*choice)
        except Exception as exception:
            if type(exception).__name__ not in _REFUSALS:
                raise
    return run(*last)


def _most_varied_first(configs: dict[_Settings, Any]) -> list[tuple[_Settings, Any]]:
    """So that the first few have each value of each setting."""
    order: list[_Settings] = []
    seen: set[str] = set()
    while not seen.issuperset(best := max(configs, key=lambda each: len(set(each) - seen))):
        order.append(best)
        seen.update(best)
    return [(each, configs[each]) for each in dict.fromkeys([*order, *configs])]


def _settings(tuner: Any, config: Any) -> _Settings:
    """Those that can change the results. The interpreter has no warps and no stages."""
    settings = config.all_kwargs()
    if _launches.is_interpreted():
        read = {*config.kwargs, *inspect.signature(tuner.base_fn).parameters}
        settings = {name: value for name, value in settings.items() if name in read}
    if config.pre_hook:
        settings["pre_hook"] = getattr(config.pre_hook, "__name__", "")
    return tuple(f"{name}={value}" for name, value in settings.items())

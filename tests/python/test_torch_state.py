"""What a check leaves behind, and how it ends."""

import gc
import os
import random
import signal
import threading
import time
import traceback

import numpy as np
import pytest
import torch

import gradcheck
from gradcheck.torch import check
from support import custom, expect, normal, sine


def generator_states(generator):
    torch_states = torch.get_rng_state().tolist(), generator.get_state().tolist()
    return (
        torch_states,
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
    )


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: lambda x: m(x)], ids=["module", "closure"])
def test_tensors_buffers_and_generators_are_as_they_were(wrap):
    generator = torch.Generator()

    class Noise(torch.nn.Module):
        def forward(self, x):
            return x * (
                1
                + random.random()
                + np.random.rand()
                + torch.rand(3, generator=torch.default_generator)
            )

    module = torch.nn.Sequential(torch.nn.BatchNorm1d(3), torch.nn.Dropout(), Noise())
    x = normal(16, 3).requires_grad_()
    x.grad, module[0].weight.grad = torch.ones(16, 3), torch.ones(3)
    before = {
        name: (tensor, tensor.clone()) for name, tensor in module.state_dict(keep_vars=True).items()
    }
    states = generator_states(generator)

    expect(check(wrap(module), x), "pass")
    expect(check(lambda x, g: x * torch.rand(3, generator=g), (x, generator)), "pass")

    assert generator_states(generator) == states
    for name, tensor in module.state_dict(keep_vars=True).items():
        assert tensor is before[name][0]
        assert torch.equal(tensor, before[name][1])
    assert torch.equal(x, normal(16, 3))
    assert x.grad.eq(1).all()
    assert module[0].weight.grad.eq(1).all()
    assert module[0].bias.grad is None
    assert not torch.are_deterministic_algorithms_enabled()


def test_running_statistics_may_be_arguments():
    mean, variance = torch.zeros(3), torch.ones(3)
    arguments = normal(16, 3).requires_grad_(), mean, variance, None, None, True
    expect(check(torch.nn.functional.batch_norm, arguments), "pass")
    assert not mean.any()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_callers_grad_mode_does_not_matter(mode):
    with mode():
        expect(check(sine(), normal(9)), "pass")
        assert not torch.is_grad_enabled()


def boom(*_):
    raise KeyError("boom")


@pytest.mark.parametrize(
    "arguments",
    [{"fn": boom}, {"fn": custom(torch.sin, boom)}, {"fn": torch.sin, "reference": boom}],
)
def test_an_exception_is_an_error_with_its_traceback(arguments):
    result = check(inputs=normal(9), **arguments)
    expect(result, "error", 'raise KeyError("boom")')
    assert traceback.extract_tb(result.exception.__traceback__)[-1].name == "boom"
    with pytest.raises(gradcheck.CheckFailed) as failure:
        result.require_pass()
    assert failure.value.__cause__ is result.exception


def test_an_exception_in_one_probe_is_an_error():
    calls = []

    def flaky(x):
        calls.append(None)
        return boom() if len(calls) == 12 else x.sin()

    expect(check(flaky, normal(9)), "error", "boom")


def test_a_tensor_that_the_function_keeps_stays_valid():
    kept = []
    check(lambda x: kept.append(x) or x.sin(), torch.linspace(0.49, 0.51, 1000))
    gc.collect()
    check(torch.cos, normal(1000))
    assert all((x - 0.5).abs().max() < 0.25 for x in kept)


@pytest.fixture
def interruptible():
    """A background job starts with SIGINT ignored, and Python then installs no handler."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize(
    "options",
    [{}, {"reference": "lgamma", "config": {"precision": "real"}}],
    ids=["python", "catalogue"],
)
def test_ctrl_c_stops_a_check(options):
    calls = []

    def function(x):
        calls.append(None)
        if len(calls) == 2:
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        time.sleep(0 if options else 0.02)
        return x.lgamma()

    with pytest.raises(KeyboardInterrupt):
        check(function, normal(4000).abs() + 1, **options)
    # Two trials and the kernels' first two runs. A whole check calls it again for each layout.
    assert len(calls) <= (4 if options else 12)


def test_other_threads_run_while_the_engine_works():
    between_calls = []
    ticks = 0
    is_done = threading.Event()

    def tick():
        nonlocal ticks
        while not is_done.wait(0.001):
            ticks += 1

    def backward(g, x):
        between_calls.append(ticks)
        return g * x.digamma()

    thread = threading.Thread(target=tick)
    thread.start()
    # Between the kernels' first two runs and the next, only the catalogue's reference is called.
    config = {"precision": "real", "threads": 1}
    result = check(custom(torch.lgamma, backward), normal(200).abs() + 1, "lgamma", config=config)
    is_done.set()
    thread.join()
    expect(result, "pass")
    assert between_calls[2] - between_calls[1] > 10


def test_a_submodule_that_occurs_twice_keeps_its_parameters():
    torch.manual_seed(0)
    shared, tied = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
    tied.weight = shared.weight
    model = torch.nn.Sequential(shared, torch.nn.Tanh(), shared, tied)
    before = list(model.parameters())
    expect(check(model, normal(3, 4)), "pass")
    assert all(a is b for a, b in zip(model.parameters(), before, strict=True))


def test_a_method_leaves_its_modules_buffers():
    norm = torch.nn.BatchNorm1d(8)
    expect(check(norm.forward, normal(6, 8)), "pass")
    assert norm.num_batches_tracked == 0
    assert torch.equal(norm.running_mean, torch.zeros(8))

"""The 8-bit floats, beside ml_dtypes and as the dtypes of a check."""

import subprocess

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import safetensors.torch
import torch

import gradcheck
from support import ROOT, build_against_package, custom, expect, normal

NAMES = {"f8_e4m3": "float8_e4m3fn", "f8_e5m2": "float8_e5m2"}
each_name = pytest.mark.parametrize("name", NAMES.values())


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_pattern_rounding_and_saturation_is_that_of_ml_dtypes(tmp_path):
    # Those of bf16 hold each tie of either format, and the neighbours of those lie beside it.
    ties = np.arange(2**16, dtype=np.uint32) << 16
    values = np.concatenate([ties, ties + 1, ties - 1]).view(np.float32)
    patterns = torch.arange(256, dtype=torch.uint8)
    given = {short: patterns.clone().view(getattr(torch, name)) for short, name in NAMES.items()}
    safetensors.torch.save_file({"values": torch.from_numpy(values), **given}, tmp_path / "in")
    source = ROOT / "tests/python/round_to_float8.cpp"
    built = build_against_package(tmp_path, "add_executable", f'"{source}"')
    subprocess.run([built / "built", "in", "out"], cwd=tmp_path, check=True)
    found = safetensors.torch.load_file(tmp_path / "out")

    for short, name in NAMES.items():
        dtype = getattr(ml_dtypes, name)
        largest = float(ml_dtypes.finfo(dtype).max)
        for what, expected in {
            "widened": patterns.numpy().view(dtype),
            "rounded": values.astype(dtype),
            "saturated": values.clip(-largest, largest).astype(dtype),
        }.items():
            ours, theirs = found[f"{short} {what}"].float().numpy(), expected.astype(np.float32)
            np.testing.assert_array_equal(ours, theirs)
            assert (np.signbit(ours) == np.signbit(theirs))[~np.isnan(theirs)].all()


@each_name
@pytest.mark.parametrize("shape", [(32, 64), (512, 256)])
def test_torch(name, shape):
    dtype = getattr(torch, name)
    x = normal(*shape).to(dtype)

    def sine(factor):
        return custom(
            lambda x: x.float().sin().to(dtype),
            lambda g, x: (factor * g.float() * x.float().cos()).to(dtype),
        )

    expect(gradcheck.torch.check(sine(1), x), "pass", "f8_")
    expect(gradcheck.torch.check(sine(1.2), x), "fail")
    expect(gradcheck.torch.check(lambda x: x.float().softmax(1).log().bfloat16(), x), "pass")
    expect(gradcheck.torch.check(lambda x: x.sin().to(dtype), x.bfloat16()), "pass")


@each_name
def test_jax(name):
    x = jnp.asarray(normal(32, 64).numpy(), name)

    def sine(factor):
        def backward(x, g):
            return ((factor * g.astype(float) * jnp.cos(x.astype(float))).astype(x.dtype),)

        function = jax.custom_vjp(lambda x: jnp.sin(x.astype(float)).astype(x.dtype))
        function.defvjp(lambda x: (function(x), x), backward)
        return function

    expect(gradcheck.jax.check(sine(1), x), "pass", "f8_")
    expect(gradcheck.jax.check(sine(1.2), x), "fail")

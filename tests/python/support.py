"""What most of the tests need."""

import subprocess
from pathlib import Path

import pytest
import torch

import gradcheck

ROOT = Path(__file__).parents[2]
DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)


def normal(*shape, dtype=torch.float32, seed=0):
    return torch.randn(
        shape,
        generator=torch.Generator().manual_seed(seed),
        dtype=torch.cfloat if dtype.is_complex else torch.float32,
    ).to(dtype)


def custom(forward, backward, jvp=None):
    """A function of one tensor. `backward` and `jvp` take a direction and the input."""

    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            ctx.save_for_forward(x)
            return forward(x)

        @staticmethod
        def backward(ctx, upstream):
            return backward(upstream, *ctx.saved_tensors)

        @staticmethod
        def jvp(ctx, tangent):
            return (jvp or backward)(tangent, *ctx.saved_tensors)

    return Custom.apply


def sine(factor=1.0):
    return custom(torch.sin, lambda g, x: factor * g * x.cos())


def scaled_gradient(factor):
    return custom(torch.clone, lambda g, x: factor * g)


def expect(result, verdict, mentioning=""):
    __tracebackhide__ = True
    assert result.verdict == verdict
    assert mentioning in str(result)


def build_against_package(folder, command, arguments):
    """Builds the CMake target `built` with the package's library, and gives the build's folder."""
    (folder / "CMakeLists.txt").write_text(f"""
cmake_minimum_required(VERSION 3.25)
project(user CXX)
find_package(gradcheck REQUIRED)
{command}(built {arguments})
target_link_libraries(built PRIVATE gradcheck::gradcheck)
""")
    prefix = f"-DCMAKE_PREFIX_PATH={gradcheck.cmake_prefix_path}"
    subprocess.run(["cmake", "-G", "Ninja", "-B", "build", prefix], cwd=folder, check=True)
    subprocess.run(["cmake", "--build", "build"], cwd=folder, check=True)
    return folder / "build"

"""These tests need a GPU, and builds of gradcheck, PyTorch and JAX with CUDA."""

import os

import pytest
import torch

pytest.register_assert_rewrite("support")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def pytest_sessionstart():
    if not torch.cuda.is_available():
        pytest.exit("PyTorch finds no GPU", returncode=3)

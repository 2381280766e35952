"""These tests have a process of their own, since the interpreter is repaired for good."""

import pytest

import gradcheck

pytest.register_assert_rewrite("support")
gradcheck.triton.use_interpreter()

"""What the tests on a GPU share."""

import pytest

import support
from gradcheck.torch import check
from support import expect, scaled_gradient

GPU = "cuda"
right_and_wrong = pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.05, "fail")])


def normal(*shape, **keywords):
    return support.normal(*shape, **keywords).to(GPU)


def expect_right_and_wrong(function, x, *others, mentioning="", **keywords):
    """It passes, and fails with the gradient of its first argument 5% too large."""
    __tracebackhide__ = True
    expect(check(function, (x, *others), **keywords), "pass", mentioning)
    scaled = scaled_gradient(1.05)
    expect(check(lambda x, *rest: function(scaled(x), *rest), (x, *others), **keywords), "fail")

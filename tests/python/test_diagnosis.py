"""What a failure's report says, in the names that the function's author knows."""

import html
import inspect
import re

import jax
import jax.numpy as jnp
import pytest
import torch

import diagnosed_kernels
import diagnosis
import gradcheck.jax
from gradcheck.torch import check
from support import custom, expect, normal, sine


@pytest.mark.parametrize("bug", diagnosed_kernels.bugs(), ids=lambda bug: bug.name)
def test_an_ordinary_bug_is_named(bug):
    result = check(bug.function(), bug.inputs(bug.dtypes[-1], 0))
    assert diagnosis.grade(bug, result) == "right", str(result)


def test_a_variance_that_cancels_is_rounding_and_no_quantiser():
    def backward(g, x):
        mean = x.mean(-1, keepdim=True)
        rstd = (x.square().mean(-1, keepdim=True) - mean**2 + 1e-5).rsqrt()
        normed = (x - mean) * rstd
        return rstd * (g - g.mean(-1, keepdim=True) - normed * (g * normed).mean(-1, keepdim=True))

    norm = custom(lambda x: torch.nn.functional.layer_norm(x, x.shape[-1:]), backward)
    result = check(norm, 100 + normal(64, 256))
    expect(result, "fail", "rounding errors")
    assert "quantises" not in str(result)


def doubled_backward(ctx, upstream):
    return 6 * upstream, None


def test_a_custom_op_has_its_own_names_and_its_backward_is_located():
    @torch.library.custom_op("diagnosed::scale", mutates_args=())
    def scale(hidden: torch.Tensor, factor: float) -> torch.Tensor:
        return hidden * factor

    scale.register_autograd(doubled_backward)
    line = inspect.getsourcelines(doubled_backward)[1]
    for function in (scale, torch.ops.diagnosed.scale):
        result = check(function, (normal(4, 5), 3.0))
        expect(result, "fail", "cause in the gradient of hidden: scaled by 2")
        assert str(result).startswith("fail    diagnosed::scale f32")
        assert f"the backward of diagnosed::scale is at {__file__}:{line}" in str(result)


def test_a_backward_is_located_only_when_it_fails():
    expect(check(sine(2), normal(9)), "fail", "the backward of Custom is at")
    assert "is at" not in str(check(sine(), normal(9)))


def test_a_jax_rule_is_located():
    @jax.custom_vjp
    def square(x):
        return x * x

    square.defvjp(lambda x: (x * x, x), lambda x, g: (x * g,))
    result = gradcheck.jax.check(square, jnp.arange(1.0, 9.0))
    expect(result, "fail", f"the backward of square is at {__file__}")


def test_a_result_writes_its_page_and_shows_it_in_a_notebook(tmp_path):
    def failing(x):
        return sine(2)(x)

    failing.__name__ = '"><script>'
    x = normal(9)
    result = check(failing, x)
    worst = result.faults[0].worst[0]
    assert worst.input == x[worst.coordinates]
    result.write_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert '"diagnosis":"scaled by 2"' in page
    assert f'"version":"{gradcheck.__version__}"' in page
    frame = re.fullmatch(
        r'<iframe sandbox="allow-scripts" srcdoc="([^"<>]*)"[^<>]*></iframe>', result._repr_html_()
    )
    assert '"diagnosis":"scaled by 2"' in html.unescape(frame[1])
    assert check(torch.sin, x)._repr_html_().startswith("<pre>pass")


def test_max_resolution():
    config = {"max_resolution": 1e-3}
    expect(check(torch.sin, normal(9), config=config), "pass")
    expect(
        check(torch.sin, normal(9).bfloat16(), config=config), "inconclusive", "0.001 was asked for"
    )

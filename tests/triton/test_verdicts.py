"""Checks of Triton kernels, with no reference."""

import inspect

import pytest
import torch
import triton

from gradcheck.torch import check, gradcheck
from support import custom, each_dtype, expect, normal
from triton_norm import WIDTH, norm_backward, rms_norm


def rows(dtype=torch.float32):
    return normal(4, WIDTH, dtype=dtype)


@each_dtype
def test_the_kernels_own_forward_is_the_truth(dtype):
    right = check(rms_norm(), rows(dtype))
    expect(right, "pass")
    assert right.resolution < 16 * max(torch.finfo(dtype).eps, 1e-6)
    expect(check(rms_norm("padded mean"), rows(dtype)), "fail", "gradient of")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_kernel_that_is_wrong_under_one_config_fails_with_its_name(dtype):
    blocks = (256, 512, 128, 1024)
    expect(check(rms_norm("", blocks), rows(dtype)), "pass", "under all 4 autotune configs")
    expect(check(rms_norm("last block only", blocks[:2]), rows(dtype)), "pass")
    result = check(rms_norm("last block only", blocks), rows(dtype))
    expect(result, "fail", "config 3 of 4: norm_backward with BLOCK=128")


def test_the_drop_in_tries_each_config_too():
    x = rows().requires_grad_()
    assert gradcheck(rms_norm("", (256, 128)), x)
    assert not gradcheck(rms_norm("last block only", (256, 128)), x, raise_exception=False)


def test_a_pass_says_if_configs_were_left_out():
    configs = [triton.Config({"BLOCK": 256, "fault": str(i)}) for i in range(20)]
    tuned = triton.autotune(configs, key=[])(norm_backward)

    def backward(v, x):
        g = torch.empty_like(x)
        tuned[(len(x),)](x, v.contiguous(), g, WIDTH)
        return g

    norm = custom(lambda x: torch.rms_norm(x, (WIDTH,), eps=1e-6), backward)
    expect(check(norm, rows()[:1]), "pass", "under 16 of 20 autotune configs")


@pytest.mark.parametrize("access", ["load", "store"])
def test_an_access_outside_the_tensors_fails_with_its_line(access):
    lines, first = inspect.getsourcelines(norm_backward.fn)
    line = first + next(i for i, text in enumerate(lines) if f"unmasked {access}" in text)
    result = check(rms_norm(f"unmasked {access}"), rows())
    expect(
        result,
        "fail",
        f"norm_backward, at {inspect.getfile(norm_backward.fn)}:{line}, {access}s outside",
    )
    assert "BufferSafety" in [each.name for each in result.properties if each.verdict == "fail"]


def test_outside_a_check_such_an_access_raises():
    y = rms_norm("unmasked load")(rows().requires_grad_())
    with pytest.raises(IndexError, match="loads outside"):
        y.backward(rows())

"""A Python program of release 0.1, which uses each public name and keyword."""

import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import pytest
import torch

import gradcheck
import gradcheck.jax
import gradcheck.torch
from gradcheck import Domain


def shapes(draw: gradcheck.FuzzDraw):
    whole = (*draw.shape("lead", least_rank=0, most_rank=1), draw.extent("n", least=1, most=9))
    power = (
        draw.integer("power", least=1, most=2) if draw.flag("flag") else draw.axis("a", shape=whole)
    )
    part = draw.broadcast_part("part", whole=whole)
    return [part], {"scale": draw.one_of("scale", values=[1.0, 2.0**power])}


KEYWORDS = {
    "inputs": {"x": Domain.range(-2, 2)},
    "attrs": {"scale": 1.0},
    "attr_choices": {"scale": [1.0, 2.0]},
    "examples": [[(3,)], ([(2, 2)], {"scale": 2.0})],
    "fuzz_shapes": shapes,
    "dtypes": ("f32",),
    "devices": ("cpu",),
    "reference": None,
    "order": 1,
    "modes": ("rev",),
    "properties": ("Linearity",),
    "arithmetic": "tf32",
}
OPS = [
    gradcheck.torch.Op("torch_sine", lambda x, scale: scale * x.sin(), **KEYWORDS),
    gradcheck.jax.Op("jax_sine", lambda x, scale: scale * jnp.sin(x), **KEYWORDS),
]


@pytest.mark.parametrize("words", [["check"], ["fuzz", "torch_sine", "--cases", "5"]])
def test_this_file_is_a_plugin(words, tmp_path):
    command = [sys.executable, "-m", "gradcheck", *words, "--plugin", __file__, "--threads", "1"]
    subprocess.run(command, cwd=tmp_path, check=True)


def test_the_package():
    assert gradcheck.__version__
    assert Path(gradcheck.cmake_prefix_path).is_dir()
    domains = [
        Domain.normal(mean=0, deviation=1).with_bounds(lower=-9, upper=9),
        Domain.range(lower=0, upper=1).with_special_values(values=[0.5]),
        Domain.positive(),
        Domain.nonzero(),
        Domain.distinct(),
        Domain.simplex(),
        Domain.symmetric(),
        Domain.positive_definite(),
        Domain.integers(lower=0, upper=1),
        Domain.indices(input=0, axis=0),
        Domain.mask(probability_of_true=0.5),
    ]
    assert all(isinstance(domain, Domain) for domain in domains)


@pytest.mark.parametrize(("front", "array"), [(gradcheck.torch, torch), (gradcheck.jax, jnp)])
def test_check(front, array):
    config = gradcheck.Config(
        step=None,
        rtol=None,
        atol=None,
        stencil="automatic",
        max_evaluations=None,
        groups=None,
        precision="automatic",
        budget_scale=1,
        strict_f64=False,
        probe_on_host=False,
        threads=1,
        arithmetic=None,
    )
    x = array.asarray([0.5, 1.0, 1.5])
    keywords = {
        "reference": gradcheck.Catalogue("tanh"),
        "order": 1,
        "modes": ("rev", "fwd"),
        "seed": 1,
        "properties": ["Linearity"],
        "domains": "positive",
        "upstream": x,
        "config": config,
    }
    front.check(array.tanh, (x,), *keywords.values()).require_pass()
    result = front.check(fn=array.tanh, **{"inputs" if array is torch else "args": x}, **keywords)
    assert isinstance(result, gradcheck.Result)
    assert result and result.passed and result.verdict == "pass" and str(result)
    assert result.resolution < 1 and result.evaluations > 0 and result.seconds > 0
    assert result.exception is None and not result.faults


def test_a_failure():
    result = gradcheck.torch.check(lambda x: x.detach() * x, torch.arange(1.0, 30))
    with pytest.raises(gradcheck.CheckFailed):
        result.require_pass()
    part = result.properties[0]
    assert isinstance(part, gradcheck.PropertyResult)
    assert (part.name, part.verdict, part.resolution) == ("NumericalConsistency", "fail", None)
    assert isinstance(part.message, str)
    fault = part.faults[0]
    assert isinstance(fault, gradcheck.Fault)
    assert (fault.tensor, fault.quantity, fault.pattern, fault.count) == (
        "x",
        "gradient",
        "scaled",
        29,
    )
    assert fault.description and fault.diagnosis
    worst = fault.worst[0]
    assert isinstance(worst, gradcheck.WrongElement)
    assert len(worst.coordinates) == 1 and worst.actual != worst.expected and worst.budget_used > 1


def test_the_replacements():
    x = torch.tensor([0.5, 1.0], dtype=torch.float64, requires_grad=True)
    common = {
        "eps": 1e-6,
        "atol": 1e-5,
        "rtol": 1e-3,
        "raise_exception": True,
        "nondet_tol": 0.0,
        "check_undefined_grad": True,
        "check_grad_dtypes": False,
        "check_batched_grad": False,
        "fast_mode": False,
        "masked": False,
    }
    assert gradcheck.torch.gradcheck(
        func=torch.sin,
        inputs=(x,),
        check_batched_forward_grad=False,
        check_forward_ad=True,
        check_backward_ad=True,
        **common,
    )
    assert gradcheck.torch.gradgradcheck(
        func=torch.sin,
        inputs=(x,),
        grad_outputs=None,
        gen_non_contig_grad_outputs=False,
        check_fwd_over_rev=True,
        check_rev_over_rev=True,
        **common,
    )
    gradcheck.jax.check_grads(
        f=jnp.sin,
        args=(jnp.ones(2),),
        order=2,
        modes=("fwd", "rev"),
        atol=None,
        rtol=None,
        eps=None,
    )

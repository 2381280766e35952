"""A check judges the code that torch.compile makes, and leaves the compiler as it was."""

import subprocess
import sys

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.nn import functional

import gradcheck.torch
from gradcheck.torch import check
from support import expect, normal

each_backend = pytest.mark.parametrize("backend", ["aot_eager", "inductor"])


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def sine_when_compiled(factor):
    """Its eager backward is right."""

    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.sin()

        @staticmethod
        def backward(ctx, g):
            return g * ctx.saved_tensors[0].cos() * (factor if torch.compiler.is_compiling() else 1)

    return Sine


RIGHT, WRONG = sine_when_compiled(1), sine_when_compiled(1.25)
each_twin = pytest.mark.parametrize(
    ("kernel", "verdict"), [(RIGHT, "pass"), (WRONG, "fail")], ids=["right", "wrong"]
)


def slope_at_zero(function):
    x = torch.zeros(4, 8, requires_grad=True)
    return torch.autograd.grad(function(x).sum(), x)[0][0, 0].item()


@each_backend
@each_twin
@pytest.mark.parametrize("fullgraph", [False, True])
def test_twenty_checks_in_a_row(backend, kernel, verdict, fullgraph):
    function = torch.compile(lambda x: kernel.apply(x), backend=backend, fullgraph=fullgraph)
    for seed in range(20):
        expect(check(function, normal(4, 8), seed=seed), verdict)
    assert slope_at_zero(function) == (1.25 if kernel is WRONG else 1)


@each_backend
@each_twin
def test_after_other_checks_of_a_function_that_is_in_use(backend, kernel, verdict):
    counter = CompileCounterWithBackend(backend)
    function = torch.compile(lambda x: kernel.apply(x), backend=counter)
    slope = slope_at_zero(function)
    for x in (normal(5), normal(3, 7, dtype=torch.bfloat16), normal(4, 8).double(), normal(4, 8)):
        expect(check(function, x), verdict)
    compilations = counter.frame_count
    assert slope_at_zero(function) == slope
    assert counter.frame_count == compilations


@each_backend
@each_twin
def test_dropout_and_an_unused_input(backend, kernel, verdict):
    dropout = torch.compile(lambda x: functional.dropout(kernel.apply(x)), backend=backend)
    unused = torch.compile(lambda x, _: kernel.apply(x), backend=backend)
    for _ in range(2):
        expect(check(dropout, normal(4, 8)), verdict)
        expect(check(dropout, normal(4, 8, dtype=torch.bfloat16)), verdict)
        expect(check(unused, (normal(4, 8), normal(3))), verdict)


@each_backend
@each_twin
def test_a_module_and_the_drop_in(backend, kernel, verdict):
    class Layer(torch.nn.Linear):
        def forward(self, x):
            return kernel.apply(super().forward(x))

    torch.manual_seed(0)
    module = torch.compile(Layer(8, 4).double(), backend=backend)
    x = normal(4, 8).double().requires_grad_()
    for _ in range(2):
        expect(check(module, x), verdict)
        expect(check(lambda x: module(x), x), verdict)
        assert gradcheck.torch.gradcheck(module, x, raise_exception=False) == (verdict == "pass")


@each_twin
def test_a_captured_weight_of_a_backward_pass_that_reuses_its_buffers(kernel, verdict):
    weight = normal(8, 8).requires_grad_()
    function = torch.compile(lambda x: kernel.apply(x @ weight), backend="aot_eager")
    slope_at_zero(function)
    expect(check(function, normal(4, 8)), verdict)


@pytest.mark.parametrize("is_in_use", [False, True])
def test_a_check_spends_no_recompilation_and_makes_no_shape_dynamic(is_in_use):
    graphs = []

    def backend(graph, inputs):
        graphs.append(inputs)
        return graph.forward

    function = torch.compile(lambda x: x.sin(), backend=backend, fullgraph=True)
    with torch._dynamo.config.patch(recompile_limit=2):
        if is_in_use:
            function(normal(4, 8))
        for size in (3, 5, 7):
            expect(check(function, normal(size, 2)), "pass")
        graphs.clear()
        function(normal(4, 8))
        function(normal(4, 8).double())
    assert [len(inputs) for inputs in graphs] == [1] * (1 if is_in_use else 2)


def test_a_function_that_has_fallen_back_to_eager_is_no_pass():
    function = torch.compile(lambda x: WRONG.apply(x), backend="aot_eager")
    with torch._dynamo.config.patch(recompile_limit=1):
        function(normal(3))
        function(normal(3).double())
    expect(check(function, normal(4, 8)), "inconclusive", "ran eagerly")


def test_a_function_that_imports_the_compiler_itself():
    script = """
import sys, torch, gradcheck

def doubled(x):
    return x + (x - x.detach() if torch.compiler.is_compiling() else 0)

assert gradcheck.torch.check(doubled, torch.ones(3))
assert "torch._dynamo" not in sys.modules
compiling = lambda x: torch.compile(doubled, backend="aot_eager")(x)
print(gradcheck.torch.check(compiling, torch.ones(3)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.startswith("fail"), done.stderr


def test_operators_that_compile_by_themselves():
    def branch(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))

    expect(check(branch, normal(8) + 2), "pass")
    expect(check(lambda x: branch(2 * x - x.detach()), normal(8) + 2), "fail")


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.05, "fail")])
def test_a_full_graph_is_its_own_truth_in_f64(factor, verdict):
    @torch.compile(fullgraph=True, backend="aot_eager")
    def compiled(x):
        y = x.tanh()
        return factor * y + ((1 - factor) * y).detach()

    expect(check(compiled, normal(8, 64, dtype=torch.bfloat16)), verdict)

"""gradcheck.torch.audit."""

import random
import subprocess
import sys
import types
from functools import partial
from importlib import import_module
from operator import attrgetter

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import audited_model
import gradcheck
from audited_model import FAULTS, Size, Transformer
from support import custom, expect, normal, sine
from test_torch_in_place import dirty_exp

audit = partial(gradcheck.torch.audit, out=None)
both = pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.05, "fail")])
SMALL = Size(width=32, heads=2, hidden=48, classes=50, batch=1, length=16)


def leaf(*shape, **keywords):
    return normal(*shape, **keywords).requires_grad_()


def verdicts(found):
    return {each.op: each.verdict for each in found.results}


def only(found):
    (result,) = found.results
    return result


def test_a_right_model_passes_with_the_same_results_and_random_state():
    def run(runner):
        model = Transformer(SMALL)
        outcome = runner(lambda: nn.functional.dropout(model().expand(64)).sum().backward())
        return outcome, [torch.get_rng_state(), *(p.grad for p in model.parameters())]

    (found, audited), (_, plain) = run(audit), run(lambda step: step())
    assert verdicts(found) == dict.fromkeys(FAULTS, "pass")
    assert found and found.require_pass() is None
    assert all(map(torch.equal, audited, plain))
    norm = found.results[0]
    assert (norm.op, norm.calls, norm.module_path) == ("RmsNorm", 5, "blocks.0.norm")
    assert "audited_model.py:" in norm.source and "audited_model.py:" in norm.call_site


@pytest.mark.parametrize("op", FAULTS)
def test_a_fault_is_pinned_on_its_op_alone(op, monkeypatch):
    monkeypatch.setattr(audited_model, "planted", {FAULTS[op][0]})
    found = audit(Transformer(SMALL).step)
    assert verdicts(found) == {**dict.fromkeys(FAULTS, "pass"), op: "fail"}
    assert found.results[0].op == op and str(found).startswith(f"fail: {op} (1 fail, 4 pass)")
    with pytest.raises(gradcheck.CheckFailed, match="its backward is at"):
        found.require_pass()


@both
def test_a_block_records_an_apply_that_was_bound_before_it(factor, verdict):
    class Holder:
        of_class = sine(factor)

    holder, module, names = Holder(), torch.nn.Module(), {"op": sine(factor)}
    holder.of_object, module.op = sine(factor), sine(factor)
    before = Holder.of_class
    with audit() as found:
        for op in (Holder.of_class, holder.of_object, module.op, names["op"]):
            op(leaf(6, 8)).sum().backward()
    assert [result.verdict for result in found.results] == [verdict] * 4
    assert Holder.of_class is before


def test_an_apply_in_a_local_variable_is_recorded_or_listed():
    fn = sine(1.1)
    with audit() as found:
        fn(leaf(6, 8)).sum().backward()
    is_native = isinstance(fn, types.BuiltinMethodType)
    assert only(found).verdict == found.verdict == ("inconclusive" if is_native else "fail")


def test_a_step_that_raises_leaves_nothing_patched():
    with pytest.raises(ZeroDivisionError):
        audit(lambda: 1 / 0)
    assert "apply" not in vars(torch.autograd.function._SingleLevelFunction)
    assert torch.autograd._engine_run_backward is torch.autograd.graph._engine_run_backward


def test_a_fault_that_needs_the_steps_own_upstream_gradient_is_found():
    flushing = custom(torch.sin, lambda g, x: g * x.cos() * (g.abs().max() > 1e-6))
    assert gradcheck.torch.check(flushing, normal(6, 8))
    found = audit(lambda: flushing(leaf(6, 8)).backward(normal(6, 8, seed=1) * 1e-8))
    expect(found, "fail", "at the step's own upstream gradient")


def test_equal_layers_cost_a_few_checks():
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, layer, is_odd):
            ctx.factor = 1.05 if is_odd else 1
            return x.clone()

        @staticmethod
        def backward(ctx, upstream):
            return ctx.factor * upstream, None, None

    def step():
        x = leaf(4, 8)
        for layer in range(30):
            x = Scale.apply(x, layer, layer == 29)
        x.sum().backward()

    found = audit(step)
    assert [each.verdict for each in found.results] == ["fail", "pass", "pass", "pass"]
    assert "it stands for 26 calls with other numbers" in str(found)


def library_op(name, factor):
    @torch.library.custom_op(f"gradcheck_tests::{name}", mutates_args=())
    def op(values: torch.Tensor, *, rate: float) -> torch.Tensor:
        return (rate * values).sin()

    def save(ctx, inputs, keyword_only_inputs, output):
        ctx.rate = keyword_only_inputs["rate"]
        ctx.save_for_backward(*inputs)

    def backward(ctx, upstream):
        return factor * ctx.rate * upstream * (ctx.rate * ctx.saved_tensors[0]).cos()

    op.register_autograd(backward, setup_context=save)
    return op


@both
def test_a_library_op_has_its_own_names(factor, verdict):
    op = library_op(f"wave_{verdict}", factor)
    found = audit(lambda: op(leaf(6, 8), rate=2.0).sum().backward())
    assert verdicts(found) == {f"gradcheck_tests::wave_{verdict}": verdict}
    assert only(found).source.startswith(__file__)
    assert {fault.tensor for fault in only(found).faults} <= {"values"}


def linear(factor=1.0, into=None):
    class Linear(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cpu")
        def forward(ctx, x, weight):
            ctx.save_for_backward(x, weight)
            return x @ weight

        @staticmethod
        @torch.amp.custom_bwd(device_type="cpu")
        def backward(ctx, upstream):
            x, weight = ctx.saved_tensors
            of_weight = factor * (x.T @ upstream)
            return upstream @ weight.T, into(weight, of_weight) if into else of_weight

    return Linear.apply


@both
def test_autocast_and_accumulation(factor, verdict):
    fn, weight = linear(factor), nn.Parameter(normal(16, 8))

    def step():
        for seed in range(3):
            with torch.autocast("cpu", torch.bfloat16):
                loss = fn(leaf(12, 16, seed=seed + 1), weight).square().mean()
            loss.backward()

    expect(only(found := audit(step)), verdict, "autocast is on")
    assert only(found).calls == 3


def to_main_grad(weight, gradient):
    weight.main_grad += gradient


def with_placeholder(weight, gradient):
    weight.main_grad.add_(gradient)
    weight.grad_added_to_main_grad = True
    return torch.ones_like(weight)


def to_grad(weight, gradient):
    weight.grad = gradient if weight.grad is None else weight.grad + gradient


@both
@pytest.mark.parametrize("into", [to_main_grad, with_placeholder, to_grad])
def test_a_gradient_that_is_added_to_a_buffer_counts(into, factor, verdict):
    weight, x = nn.Parameter(normal(16, 8)), leaf(12, 16, seed=1)
    weight.main_grad = torch.zeros(16, 8)
    found = audit(lambda: linear(factor, into)(x, weight).sum().backward())
    assert found.verdict == verdict
    kept = weight.grad if into is to_grad else weight.main_grad
    torch.testing.assert_close(kept, factor * x.T @ torch.ones(12, 8))


@both
def test_buffers_and_generators_of_the_ops_own_are_left_as_they_were(factor, verdict):
    generator, calls = torch.Generator().manual_seed(5), torch.zeros(())

    class Dropout(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            calls.add_(1)
            ctx.mask = torch.rand(x.shape, generator=generator) < 0.5
            return x * ctx.mask

        @staticmethod
        def backward(ctx, upstream):
            return factor * upstream * ctx.mask

    assert audit(lambda: Dropout.apply(leaf(6, 8)).sum().backward()).verdict == verdict
    expected = torch.Generator().manual_seed(5)
    torch.rand(6, 8, generator=expected)
    assert calls == 1 and torch.equal(generator.get_state(), expected.get_state())


def test_an_op_whose_state_cannot_be_put_back_is_not_blamed():
    draws = random.Random(0)
    drifting = custom(lambda x: x * (1 + 9 * draws.random()), lambda g, x: g)
    expect(audit(lambda: drifting(leaf(6, 8))), "inconclusive", "differ from call to call")


@both
def test_an_op_may_read_its_parameter_from_the_module(factor, verdict):
    class Fused(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, module, _):
            ctx.x, ctx.module = x, module
            return module(x)

        @staticmethod
        def backward(ctx, upstream):
            return upstream @ ctx.module.weight, None, factor * upstream.T @ ctx.x

    layer, x = nn.Linear(8, 5, bias=False), leaf(6, 8)
    before = layer.weight.clone()
    assert audit(lambda: Fused.apply(x, layer, layer.weight).sum().backward()).verdict == verdict
    assert torch.equal(layer.weight, before)
    torch.testing.assert_close(layer.weight.grad, factor * torch.ones(5, 6) @ x)


@both
@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_records_each_call_once(reentrant, factor, verdict):
    fn = sine(factor)
    block = partial(checkpoint, lambda x: fn(x).exp(), use_reentrant=reentrant)
    found = audit(lambda: block(block(leaf(6, 8))).sum().backward())
    assert (only(found).verdict, only(found).calls) == (verdict, 2)


def test_an_output_that_gets_no_gradient_is_left_out():
    class WithNorm(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return 2 * x, x.norm()

        @staticmethod
        def backward(ctx, upstream, _):
            return 2 * upstream

    found = audit(lambda: WithNorm.apply(leaf(6, 8))[0].sum().backward())
    expect(found, "pass", "no gradient to output[1]")
    assert audit(lambda: sum(WithNorm.apply(leaf(6, 8))).sum().backward()).verdict == "fail"


@both
def test_an_op_may_count_on_a_symmetric_input(factor, verdict):
    logdet = custom(
        lambda a: 2 * torch.linalg.cholesky_ex(a.tril() + a.tril(-1).T)[0].diag().log().sum(),
        lambda g, a: factor * g * a.inverse(),
    )
    root = leaf(4, 9)
    expect(audit(lambda: logdet(root @ root.T).backward()), verdict, "the form of x (symmetric)")


@both
def test_a_sparse_argument_is_kept(factor, verdict):
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, sparse, x):
            ctx.sparse = sparse
            return sparse @ x

        @staticmethod
        def backward(ctx, upstream):
            return None, factor * (ctx.sparse.t() @ upstream)

    sparse = normal(5, 6).relu().to_sparse()
    assert audit(lambda: Product.apply(sparse, leaf(6, 8)).sum().backward()).verdict == verdict


class OverUpstream(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x

    @staticmethod
    def backward(ctx, upstream):
        return upstream.contiguous().data.mul_(2)


class OverInputLater(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin()

    @staticmethod
    def backward(ctx, upstream):
        return ctx.saved_tensors[0].data.cos_().mul_(upstream)


class OverInputAtOnce(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = x.sin()
        ctx.save_for_backward(x.data.cos_())
        return y

    @staticmethod
    def backward(ctx, upstream):
        return ctx.saved_tensors[0] * upstream


@pytest.mark.parametrize(
    ("model", "verdict"),
    [
        (lambda x: OverUpstream.apply(x * 3).exp(), "pass"),
        (lambda x: (x * 3).sin() + OverUpstream.apply(x * 3), "fail"),
        (lambda x: OverUpstream.apply(x * 3) + (x * 3).sin(), "pass"),
        (lambda x: OverInputLater.apply(x * 3), "pass"),
        (lambda x: OverInputLater.apply(x.exp()), "fail"),
        (lambda x: OverInputLater.apply(y := x * 3) * y, "pass"),
        (lambda x: OverInputAtOnce.apply(x * 3), "pass"),
        (lambda x: OverInputAtOnce.apply(y := x * 3) + y, "fail"),
        (lambda x: OverInputAtOnce.apply(x) + x, "fail"),
        (lambda x: (y := x * 3)[:, ::2].sin() * OverInputLater.apply(y[:, 1::2]), "pass"),
    ],
)
def test_an_overwrite_fails_only_if_something_else_reads_the_tensor(model, verdict):
    found = audit(lambda: model(leaf(6, 8)).square().sum().backward())
    expect(found, verdict, "reads later" if verdict == "fail" else "nothing else was seen to read")
    assert "declare" not in str(found)


@both
def test_an_op_that_marks_its_input_dirty_is_checked_at_the_old_values(factor, verdict):
    found = audit(lambda: dirty_exp(factor)(leaf(6, 8) * 2).sum().backward())
    assert found.verdict == verdict and "overwrites" not in str(found)


def test_an_audit_that_checks_nothing_does_not_pass():
    found = audit(lambda: leaf(3).sin().sum().backward())
    expect(found, "inconclusive", "nothing was checked")
    assert not found and not audit(lambda: sine()(leaf(3)).sum().backward(), skip="Cus*")


def test_what_cannot_be_checked_is_listed():
    class Mapped(torch.autograd.Function):
        generate_vmap_rule = True
        forward = staticmethod(lambda x: x.clone())
        setup_context = staticmethod(lambda ctx, inputs, output: None)
        backward = staticmethod(lambda ctx, upstream: upstream)

    earlier, layer = OverUpstream.apply(leaf(3)), nn.Linear(3, 3)

    class Recomputing(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.x = x.detach().requires_grad_()
            return layer(x)

        @staticmethod
        def backward(ctx, upstream):
            with torch.enable_grad():
                layer(ctx.x).backward(upstream)
            return ctx.x.grad

    def step():
        torch.func.grad(lambda x: Mapped.apply(x).sum())(normal(3))
        (
            sine()(Recomputing.apply(earlier)).sum() + OverInputLater.apply(leaf(999)).sum()
        ).backward()
        step.bias = layer.bias.grad.clone()

    found = audit(step, memory_limit=1000)
    assert found.verdict == "inconclusive" and verdicts(found)["Custom"] == "pass"
    for op, why in {
        "Mapped": "torch.func",
        "OverUpstream": "before the audit began",
        "Recomputing": "like a checkpoint",
        "OverInputLater": "memory limit",
    }.items():
        expect(next(each for each in found.results if each.op == op), "inconclusive", why)
    assert torch.equal(layer.bias.grad, step.bias)


@both
@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_a_compiled_region_is_one_op(backend, factor, verdict):
    class Wave(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.sin()

        @staticmethod
        def backward(ctx, upstream):
            return factor * upstream * ctx.saved_tensors[0].cos()

    class Layer(nn.Linear):
        def forward(self, x):
            y = Wave.apply(super().forward(x))
            torch._dynamo.graph_break()
            return y.tanh()

    torch.compiler.reset()
    layer = torch.compile(Layer(8, 8), backend=backend)
    found = audit(lambda: layer(layer(leaf(6, 8))).sum().backward())
    assert verdicts(found) == {"compiled Layer": verdict}


def test_pytorchs_own_ops_are_taken_in_on_request():
    def step(rows):
        norm = nn.LayerNorm(64, dtype=torch.bfloat16)
        norm(leaf(rows, 64, dtype=torch.bfloat16).view(-1, 64)).tanh().sum().backward()

    few = verdicts(audit(partial(step, 8), builtin=True))
    assert few.keys() == {"torch.nn.functional.layer_norm", "torch.Tensor.tanh", "torch.Tensor.sum"}
    assert set(few.values()) == {"pass"}
    found = audit(partial(step, 1024), builtin=True)
    assert (found.results[0].op, found.verdict) == ("torch.nn.functional.layer_norm", "fail")


KERNELS = """
import torch

class Wave(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin()

    @staticmethod
    def backward(ctx, upstream):
        return FACTOR * upstream * ctx.saved_tensors[0].cos()
"""


LIBRARY = """
import torch

@torch.library.custom_op("gradcheck_tests::saved_twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return 2 * x

twice.register_autograd(lambda ctx, upstream: FACTOR * 2 * upstream)
"""


@pytest.mark.parametrize(("source", "op"), [(KERNELS, "Wave.apply"), (LIBRARY, "twice")])
def test_a_failure_leaves_a_test_that_fails_until_it_is_mended(source, op, tmp_path, monkeypatch):
    module = tmp_path / f"kernels_{len(op)}.py"
    module.write_text(source.replace("FACTOR", "1.05"))
    monkeypatch.syspath_prepend(tmp_path)
    fn = attrgetter(op)(import_module(module.stem))
    found = audit(lambda: fn(leaf(6, 8)).sum().backward(), out=tmp_path / "failures")
    test = [sys.executable, "-m", "pytest", "-q", only(found).test_file]
    assert "scaled by 1.05" in subprocess.run(test, capture_output=True, text=True).stdout
    module.write_text(source.replace("FACTOR", "1"))
    assert subprocess.run(test).returncode == 0

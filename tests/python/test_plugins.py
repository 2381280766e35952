import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "ops.py"


def run(folder, *arguments):
    command = [Path(sys.executable).parent / "gradcheck", *arguments, "--json", "-"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.returncode, json.loads(done.stdout)["cases"] if done.stdout else [], done.stderr


def plugin(folder, source):
    (folder / "my ops.py").write_text(textwrap.dedent(source))
    return "--plugin", "my ops.py"


def test_the_example_passes_check_and_is_broken_by_fuzzing(tmp_path):
    assert run(tmp_path, "check", "--plugin", EXAMPLE)[0] == 0
    status, cases, _ = run(
        tmp_path, "fuzz", "--plugin", EXAMPLE, "--cases", "120", "--max-elements", "200"
    )
    assert status == 1
    assert {case["verdict"] for case in cases if case["op"] == "project"} == {"pass"}
    found = [case for case in cases if case["shapes"]]
    assert found[0]["shapes"] == [[]]
    assert found[0]["properties"][0]["faults"][0]["tensor"] == "x"
    status, again, _ = run(tmp_path, "replay", "gradcheck-failures", "--plugin", EXAMPLE)
    assert status == 1
    assert {case["id"] for case in again} >= {case["id"] for case in found}


def test_jax_ops_with_indices_and_a_catalogue_reference(tmp_path):
    flags = plugin(
        tmp_path,
        """
        import jax, jax.numpy as jnp, gradcheck.jax
        from gradcheck import Domain

        @jax.custom_vjp
        def lookup(table, indices):
            return table[indices]

        lookup.defvjp(
            lambda table, indices: (table[indices], (table, indices)),
            lambda saved, g: (jnp.zeros_like(saved[0]).at[saved[1]].set(g), None),
        )
        OPS = [
            gradcheck.jax.Op(
                "lookup", lookup, inputs={"table": None, "indices": Domain.indices(0, 0)},
                fuzz_shapes=lambda draw: [(draw.extent("rows", 1, 3),), (draw.extent("n", 1, 4),)],
            ),
            gradcheck.jax.Op(
                "soft", jax.nn.softmax, attrs={"axis": -1}, reference="softmax",
                examples=[([(3, 5)], {"axis": 0})], dtypes=(jnp.bfloat16, "f64"),
            ),
        ]
        """,
    )
    status, cases, _ = run(tmp_path, "check", "soft", *flags)
    assert status == 0
    assert [(case["dtype"], case["attrs"]) for case in cases] == [
        ("f64", {"axis": 0}),
        ("bf16", {"axis": 0}),
    ]
    assert cases[0]["resolution"] < 1e-8
    _, cases, _ = run(tmp_path, "fuzz", "lookup", "--cases", "12", *flags)
    assert cases[1]["shapes"] == [[1], [2]]


def test_a_crash_an_exception_and_printing_cost_one_case_each(tmp_path):
    flags = plugin(
        tmp_path,
        """
        import os, torch
        from gradcheck.torch import Op
        print("loading")

        def chatter(x):
            print("{")
            return x.sin()

        functions = {"dies": lambda x: os.abort(), "raises": lambda x: x[9], "chatters": chatter}
        OPS = [Op(name, fn, examples=[[(3,)]]) for name, fn in functions.items()]
        """,
    )
    status, cases, _ = run(tmp_path, "check", "--threads", "1", *flags)
    assert (status, [case["verdict"] for case in cases]) == (1, ["error", "error", "pass"])
    assert "signal 6" in cases[0]["message"]
    assert "IndexError" in cases[1]["message"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1", "expected a list OPS"),
        ("import absent_module", "absent_module"),
        ("def (", "SyntaxError"),
    ],
)
def test_a_bad_file_is_bad_usage(tmp_path, source, message):
    status, _, error = run(tmp_path, "check", *plugin(tmp_path, source))
    assert status == 2
    assert message in error.splitlines()[-1]


def test_an_op_declares_its_quantisation_and_has_8_bit_dtypes(tmp_path):
    ops = plugin(
        tmp_path,
        """
        import torch, gradcheck.torch
        from gradcheck.torch import Op

        def rounded(x):
            return x + (x.round() - x).detach()

        common = {"examples": [[(16, 32)]], "fuzz_shapes": "elementwise"}
        OPS = [
            Op("right", rounded, surrogate=rounded, **common),
            Op("wrong", rounded, surrogate=lambda x: 2 * x, **common),
            Op("declared", torch.neg, arithmetic="nvfp4", **common),
            Op("narrow", lambda x: x.float().sin(), dtypes=[torch.float8_e5m2], **common),
        ]
        """,
    )
    cases = {case["op"]: case for case in run(tmp_path, "check", *ops)[1]}
    assert [op for op, case in cases.items() if case["verdict"] != "pass"] == ["wrong"]
    assert cases["wrong"]["verdict"] == "fail"
    assert cases["declared"]["coarse_resolution"] > 1
    assert cases["narrow"]["dtype"] == "f8_e5m2"
    assert run(tmp_path, "fuzz", "right", "narrow", *ops, "--cases", "60")[0] == 0

"""A quick slice of each Python benchmark."""

from collections import Counter

import pytest
import torch

import faults
import op_db
import peers

OPS = (
    "addmm", "atan2", "cumprod", "floor", "index_add", "linalg.vector_norm", "logit", "maximum",
    "median", "nn.functional.conv2d", "nn.functional.cross_entropy", "nn.functional.dropout",
    "nn.functional.group_norm", "nn.functional.max_pool2d", "sign", "std", "take_along_dim",
)  # fmt: skip


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", op_db.DTYPES)
@pytest.mark.parametrize("name", OPS)
def test_op_db(name, dtype):
    (op,) = (op for op in op_db.op_db if op.full_name == name)
    if (name, dtype) == ("linalg.vector_norm", "f16") and not torch.__version__.startswith("2.10."):
        pytest.skip("another version's samples may meet the overflow of docs/pytorch-faults.md")
    outcome = op_db.judge(op, dtype, 4, print, Counter())
    assert outcome == (["pass"] if name in ("floor", "sign") else ["pass", "scaled, caught"])


@pytest.mark.filterwarnings("ignore")
def test_peers():
    scores = peers.score(faults.reported(torch.float32), print)
    own = scores["gradcheck"]
    assert (own["caught"], own["false alarm"]) == (own["faulty"], 0)
    assert 0 < scores["assert_close"]["caught"] < own["caught"]

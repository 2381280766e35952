"""Audits a small Hugging Face Llama that Liger has patched, as it is and with a planted fault."""

import time
import warnings
from importlib import import_module
from typing import Any
from unittest.mock import patch

import gradcheck


def main() -> None:
    gradcheck.triton.use_interpreter()
    import torch

    warnings.simplefilter("ignore")
    transformers = import_module("transformers")
    import_module("liger_kernel.transformers").apply_liger_kernel_to_llama()
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 176, "vocab_size": 300}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(num_hidden_layers=2, **sizes, **heads)
    model = transformers.LlamaForCausalLM(config).bfloat16().train()
    tokens = torch.randint(config.vocab_size, (2, 12))

    def audit(title: str) -> None:
        start = time.perf_counter()
        found = gradcheck.torch.audit(
            lambda: model(tokens, labels=tokens).loss.backward(), out=None
        )
        print(f"{title}, in {time.perf_counter() - start:.0f} s\n{found}\n", flush=True)

    audit("As it is")
    swiglu: Any = import_module("liger_kernel.ops.swiglu")
    backward = swiglu.swiglu_backward

    def without_last_column(*args: Any, **kwargs: Any) -> Any:
        of_gate, of_up = backward(*args, **kwargs)
        of_gate[..., -1] = 0
        return of_gate, of_up

    with patch.object(swiglu, "swiglu_backward", without_last_column):
        audit("With the last column of SwiGLU's first gradient left out")


if __name__ == "__main__":
    main()

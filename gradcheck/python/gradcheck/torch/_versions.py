"""What needs a more recent PyTorch than a plain check does."""

import torch

# Audits and compiled functions use internals that are tested from this version on.
HAS_COMPILER_HOOKS = torch.__version__ >= "2.10.0.dev0"


def require_compiler_hooks(task: str) -> None:
    if not HAS_COMPILER_HOOKS:
        raise NotImplementedError(
            f"{task} needs PyTorch 2.10 or later, and this is {torch.__version__}"
        )

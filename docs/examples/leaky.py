import torch

import gradcheck


class LeakyRelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return torch.where(x > 0, x, 0.2 * x)

    @staticmethod
    def backward(ctx, upstream):
        return torch.where(ctx.saved_tensors[0] > 0, upstream, 0.1 * upstream)


torch.manual_seed(0)
print(gradcheck.torch.check(LeakyRelu.apply, torch.randn(64, 4096).bfloat16()))

"""A training script that knows nothing of gradcheck."""

import argparse

import torch


class Softsign(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x / (1 + x.abs())

    @staticmethod
    def backward(ctx, upstream):
        return upstream / (1 + ctx.saved_tensors[0].abs()) ** 2


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float)
    torch.manual_seed(0)
    model = torch.nn.Linear(16, 16)
    optimizer = torch.optim.SGD(model.parameters(), parser.parse_args().lr)
    for _ in range(1000):
        optimizer.zero_grad()
        Softsign.apply(model(torch.randn(8, 16))).square().mean().backward()
        optimizer.step()

"""Transformer blocks. torch's own cannot attend to a fixed memory and to themselves in one step,
and take another code path in evaluation than in training."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Attention(nn.Module):
    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(dim, dim, bias=False)
        self.key_value = nn.Linear(dim, 2 * dim, bias=False)
        self.out = nn.Linear(dim, dim, bias=False)

    def forward(self, tokens: Tensor, sources: Tensor, bias: Tensor | None = None) -> Tensor:
        """tokens (N, T, D) read from sources (N, S, D); bias (T, S) is added to the logits."""
        n, length, dim = tokens.shape
        pairs = self.key_value(sources)
        if sources.shape[1] == 1:
            mixed = pairs[..., dim:].expand(n, length, dim)  # a softmax over one key is 1
        else:
            query = self.query(tokens).view(n, length, self.heads, -1).transpose(1, 2)
            key, value = pairs.view(n, -1, 2, self.heads, dim // self.heads).permute(2, 0, 3, 1, 4)
            bias = None if bias is None else bias.to(query.dtype)
            mixed = F.scaled_dot_product_attention(query, key, value, bias)
            mixed = mixed.transpose(1, 2).reshape(n, length, dim)
        result: Tensor = self.out(mixed)
        return result


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class Block(nn.Module):
    def __init__(
        self, dim: int, heads: int, hidden: int, dropout: float, *, post_norm: bool = False
    ) -> None:
        super().__init__()
        self.post_norm = post_norm
        self.attention = Attention(dim, heads)
        self.mlp = mlp(dim, hidden, dim)
        self.attention_norm = nn.LayerNorm(dim)
        self.mlp_norm = nn.LayerNorm(dim)
        self.dropout = nn.Dropout(dropout)

    def forward(
        self, x: Tensor, memory: Tensor | None = None, bias: Tensor | None = None
    ) -> Tensor:
        """x (N, T, D) attends to memory (N, M, D), if any, followed by itself."""
        tokens = x if self.post_norm else self.attention_norm(x)
        sources = tokens if memory is None else torch.cat([memory, tokens], 1)
        x = x + self.dropout(self.attention(tokens, sources, bias))
        if self.post_norm:
            x = self.attention_norm(x)
            result: Tensor = self.mlp_norm(x + self.dropout(self.mlp(x)))
        else:
            result = x + self.dropout(self.mlp(self.mlp_norm(x)))
        return result

"""Conv1D, BiLSTM and attention over the window, joined with the life context."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from ruld.core.history import context_size
from ruld.core.spec import ModelSpec
from ruld_trainer.heads import DistributionHead, PointHead
from ruld_trainer.presets import Preset


class LastCycleAttention(nn.Module):
    """Self-attention with residual and LayerNorm, worked out for the last cycle alone.

    No other position is used afterwards, so the result is the same, at a fraction of the graph.
    """

    def __init__(self, size: int, heads: int, steps: int) -> None:
        super().__init__()
        self.heads, self.head_size, self.steps = heads, size // heads, steps
        self.query, self.key, self.value, self.out = (nn.Linear(size, size) for _ in range(4))
        self.norm = nn.LayerNorm(size)

    def forward(self, cycles: Tensor) -> Tensor:
        """(T, B, size) to (B, size)."""
        last = cycles[self.steps - 1]
        by_head = (self.steps, -1, self.heads, self.head_size)
        scores = (self.key(cycles) * self.query(last)).reshape(by_head).sum(dim=3, keepdim=True)
        weights = (scores * self.head_size**-0.5).softmax(dim=0)
        attended = (weights * self.value(cycles).reshape(by_head)).sum(dim=0).flatten(1)
        return self.norm(last + self.out(attended))


class Network(nn.Module):
    context_means: Tensor
    context_scales: Tensor

    def __init__(self, spec: ModelSpec, preset: Preset) -> None:
        super().__init__()
        blocks: list[nn.Module] = []
        for at, (before, after) in enumerate(pairwise((len(spec.channels), *preset.convolutions))):
            stride = preset.stride if at == 0 else 1
            # With a stride of 3, the kernels tile the window exactly; padding would drop the last cycle.
            convolution = nn.Conv1d(before, after, 3, stride, padding=int(stride == 1), bias=False)
            blocks += [convolution, nn.BatchNorm1d(after), nn.ReLU(), nn.Dropout(preset.dropout)]
        self.convolutions = nn.Sequential(*blocks)
        self.lstm = nn.LSTM(preset.convolutions[-1], preset.lstm_size, preset.lstm_layers, bidirectional=True)
        size = 2 * preset.lstm_size
        self.attention = LastCycleAttention(size, preset.heads, spec.features.window // preset.stride)

        self.uses_context = preset.context
        context = context_size(spec) if preset.context else 0
        self.register_buffer("context_means", torch.zeros(context))
        self.register_buffer("context_scales", torch.ones(context))
        layers: list[nn.Module] = []
        for before, after in pairwise((size + context, *preset.dense)):
            layers += [nn.Linear(before, after), nn.SiLU() if preset.distribution else nn.ReLU()]
        self.dense = nn.Sequential(*layers)
        self.head = (DistributionHead if preset.distribution else PointHead)(preset.dense[-1], spec)

    def scale_context(self, sample: Tensor) -> None:
        if self.uses_context:
            self.context_means.copy_(sample.mean(dim=0))
            self.context_scales.copy_(1 / sample.std(dim=0).clamp(min=0.05))

    def encode(self, window: Tensor, context: Tensor) -> Tensor:
        cycles, _ = self.lstm(self.convolutions(window.transpose(1, 2)).permute(2, 0, 1))
        summary = self.attention(cycles)
        if self.uses_context:
            summary = torch.cat((summary, (context - self.context_means) * self.context_scales), dim=1)
        return self.dense(summary)

    def forward(self, window: Tensor, context: Tensor) -> Tensor:
        """Rows of RUL and its 5% and 95% quantiles, in cycles."""
        return self.head(self.encode(window, context))

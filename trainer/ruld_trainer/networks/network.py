"""Conv1D, BiLSTM and attention over the window, joined with the life context."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from ruld.model.spec import ModelSpec
from ruld_trainer.fitting.batches import Minibatch
from ruld_trainer.networks.heads import DistributionHead, PointHead
from ruld_trainer.networks.presets import Preset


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


class Standardise(nn.Module):
    means: Tensor
    scales: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        self.register_buffer("means", sample.mean(dim=0))
        self.register_buffer("scales", 1 / sample.std(dim=0).clamp(min=0.05))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.means) * self.scales


class Network(nn.Module):
    def __init__(self, spec: ModelSpec, preset: Preset, context: Tensor | None = None) -> None:
        """Given a sample of the life context, the network uses it."""
        super().__init__()
        blocks: list[nn.Module] = []
        for at, (before, after) in enumerate(pairwise((len(spec.settings + spec.sensors), *preset.convolutions))):
            stride = preset.stride if at == 0 else 1
            # With a stride of 3, the kernels tile the window exactly; padding would drop the last cycle.
            convolution = nn.Conv1d(before, after, 3, stride, padding=int(stride == 1), bias=False)
            blocks += [convolution, nn.BatchNorm1d(after), nn.ReLU(), nn.Dropout(preset.dropout)]
        self.convolutions = nn.Sequential(*blocks)
        self.lstm = nn.LSTM(preset.convolutions[-1], preset.lstm_size, preset.lstm_layers, bidirectional=True)
        size = 2 * preset.lstm_size
        self.attention = LastCycleAttention(size, preset.heads, spec.features.window // preset.stride)

        self.standardise = None if context is None else Standardise(context)
        layers: list[nn.Module] = []
        for before, after in pairwise((size + (0 if context is None else context.shape[1]), *preset.dense)):
            layers += [nn.Linear(before, after), nn.SiLU() if preset.distribution else nn.ReLU()]
        self.dense = nn.Sequential(*layers)
        self.head = (DistributionHead if preset.distribution else PointHead)(preset.dense[-1], spec)

    def encode(self, window: Tensor, context: Tensor) -> Tensor:
        cycles, _ = self.lstm(self.convolutions(window.transpose(1, 2)).permute(2, 0, 1))
        summary = self.attention(cycles)
        if self.standardise is not None:
            summary = torch.cat((summary, self.standardise(context)), dim=1)
        return self.dense(summary)

    def forward(self, window: Tensor, context: Tensor) -> Tensor:
        """Rows of RUL and its 5% and 95% quantiles, in cycles."""
        return self.head(self.encode(window, context))

    def loss(self, batch: Minibatch) -> Tensor:
        return self.head.loss(self.encode(batch.window, batch.context), batch)

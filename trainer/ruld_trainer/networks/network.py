"""Conv1D, BiLSTM and attention over the window, joined with the life context."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from ruld.model.spec import ModelSpec
from ruld_trainer.networks.encoding import Encoder
from ruld_trainer.networks.heads import DistributionHead, PointHead, Prediction
from ruld_trainer.networks.presets import Preset

LOUDEST = 8  # deviations in the window; the context carries how far a heavy tail went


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
    def __init__(self, spec: ModelSpec, preset: Preset, encoder: Encoder | None = None) -> None:
        """Given an encoder, the network uses the life context and gives a distribution."""
        super().__init__()
        blocks: list[nn.Module] = []
        for at, (before, after) in enumerate(
            pairwise((len(spec.settings + spec.sensors), *preset.convolutions))
        ):
            stride = preset.stride if at == 0 else 1
            # With a stride, the kernels tile the window exactly; padding would drop the last cycle.
            convolution = nn.Conv1d(
                before, after, max(3, stride), stride, padding=int(stride == 1), bias=False
            )
            blocks += [convolution, nn.BatchNorm1d(after), nn.ReLU(), nn.Dropout(preset.dropout)]
        self.convolutions = nn.Sequential(*blocks)
        self.lstm = nn.LSTM(preset.convolutions[-1], preset.lstm_size, preset.lstm_layers, bidirectional=True)
        size = 2 * preset.lstm_size
        self.attention = LastCycleAttention(size, preset.heads, spec.features.window // preset.stride)

        self.encoder = encoder
        layers: list[nn.Module] = []
        for before, after in pairwise((size + (encoder.size if encoder else 0), *preset.dense)):
            layers += [nn.Linear(before, after), nn.SiLU() if encoder else nn.ReLU()]
        self.dense = nn.Sequential(*layers)
        self.head = (DistributionHead if encoder else PointHead)(preset.dense[-1], spec)

    def encode(self, window: Tensor, context: Tensor) -> Tensor:
        if self.encoder:
            window = window.clamp(-LOUDEST, LOUDEST)
        cycles, _ = self.lstm(self.convolutions(window.transpose(1, 2)).permute(2, 0, 1))
        summary = self.attention(cycles)
        if self.encoder:
            summary = torch.cat((summary, self.encoder(context)), dim=1)
        return self.dense(summary)

    def forward(self, window: Tensor, context: Tensor) -> Prediction | Tensor:
        return self.head(self.encode(window, context))

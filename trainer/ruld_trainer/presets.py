"""The named recipes: one network, in two sizes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    convolutions: tuple[int, ...]
    stride: int  # of the first convolution
    dropout: float
    lstm_size: int
    lstm_layers: int
    heads: int
    dense: tuple[int, ...]
    context: bool  # join the life context before the dense layers
    distribution: bool  # predict a distribution over RUL, not a point and a health class
    augment: bool
    learning_rate: float
    weight_decay: float
    batch: int
    steps: int


PRESETS = {
    "default": Preset(
        convolutions=(16, 32, 16),
        stride=3,
        dropout=0.0,
        lstm_size=16,
        lstm_layers=1,
        heads=2,
        dense=(128, 128, 64),
        context=True,
        distribution=True,
        augment=True,
        learning_rate=4e-3,
        weight_decay=0.05,
        batch=512,
        steps=6000,
    ),
    "reference": Preset(
        convolutions=(64, 128, 64),
        stride=1,
        dropout=0.15,
        lstm_size=256,
        lstm_layers=2,
        heads=8,
        dense=(256, 64, 32),
        context=False,
        distribution=False,
        augment=False,
        learning_rate=1e-3,
        weight_decay=0.01,
        batch=64,
        steps=10000,
    ),
}

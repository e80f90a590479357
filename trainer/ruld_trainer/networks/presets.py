"""The named recipes: one network, in two sizes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Lesson:
    steps: int
    learning_rate: float
    weight_decay: float


@dataclass(frozen=True)
class Preset:
    convolutions: tuple[int, ...]
    stride: int  # of the first convolution
    dropout: float
    lstm_size: int
    lstm_layers: int
    heads: int
    dense: tuple[int, ...]
    distribution: bool  # predict a distribution over RUL, not a point and a health class
    augment: bool
    batch: int
    shortest: float  # the least share of its steps that a short history gets
    calibration_rows: int  # of each kind of damage
    lesson: Lesson
    committee: Lesson | None  # given one, the network uses the life context and learns from the committee


PRESETS = {
    "default": Preset(
        convolutions=(16, 32, 16),
        stride=3,
        dropout=0.0,
        lstm_size=16,
        lstm_layers=1,
        heads=2,
        dense=(128, 128, 64),
        distribution=True,
        augment=True,
        batch=512,
        shortest=0.25,
        calibration_rows=100_000,
        lesson=Lesson(2000, 2e-3, 0.01),
        committee=Lesson(6000, 4e-3, 0.03),
    ),
    "reference": Preset(
        convolutions=(64, 128, 64),
        stride=1,
        dropout=0.15,
        lstm_size=256,
        lstm_layers=2,
        heads=8,
        dense=(256, 64, 32),
        distribution=False,
        augment=False,
        batch=64,
        shortest=0.01,
        calibration_rows=3000,
        lesson=Lesson(10000, 1e-3, 0.01),
        committee=None,
    ),
}

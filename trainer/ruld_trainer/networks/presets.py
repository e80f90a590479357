"""The named recipes: one network, in two sizes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    steps: int  # for a large fleet
    learning_rate: float
    weight_decay: float
    batch: int


@dataclass(frozen=True)
class Preset:
    convolutions: tuple[int, ...]
    stride: int  # of the first convolution
    dropout: float
    lstm_size: int
    lstm_layers: int
    heads: int
    dense: tuple[int, ...]
    calibration_rows: int  # of each kind of damage
    schedule: Schedule
    ensemble: Schedule | None  # given one, learners compete, and the network uses the life context


PRESETS = {
    "default": Preset(
        convolutions=(16,),
        stride=6,
        dropout=0.0,
        lstm_size=8,
        lstm_layers=1,
        heads=2,
        dense=(128, 128, 64),
        calibration_rows=40_000,
        schedule=Schedule(2000, 2e-3, 0.01, 256),
        ensemble=Schedule(6000, 3.5e-3, 0.12, 256),
    ),
    "reference": Preset(
        convolutions=(64, 128, 64),
        stride=1,
        dropout=0.15,
        lstm_size=256,
        lstm_layers=2,
        heads=8,
        dense=(256, 64, 32),
        calibration_rows=3000,
        schedule=Schedule(10000, 1e-3, 0.01, 64),
        ensemble=None,
    ),
}

"""A table inside the graph."""

import numpy as np
import torch
from torch import Tensor, nn


class Lookup(nn.Module):
    """Rows at even steps from 0 to `end`, interpolated. Past either end, that end's row holds."""

    rows: Tensor
    rises: Tensor

    def __init__(self, end: float, rows: np.ndarray) -> None:
        super().__init__()
        self.last, self.per_unit = len(rows) - 1, (len(rows) - 1) / end
        self.register_buffer("rows", torch.tensor(rows, dtype=torch.float32))
        self.register_buffer("rises", self.rows.diff(dim=0, append=self.rows[-1:]))

    def forward(self, column: Tensor) -> Tensor:
        place = (column * self.per_unit).clamp(0, self.last)
        below = place.floor()
        row = below.flatten().long()
        return self.rows[row] + (place - below) * self.rises[row]

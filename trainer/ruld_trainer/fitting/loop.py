"""The training loop."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from ruld.model.estimator import Infer
from ruld_trainer.networks.heads import Minibatch
from ruld_trainer.networks.presets import Schedule

WARM_UP = 0.05  # of the steps
AVERAGE_EVERY = 8  # steps
AVERAGED_SHARE = 0.05  # of the steps: the memory of the weights' moving average


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def _without_subnormals() -> Iterator[None]:
    """The chances of far bands are so tiny that they would slow every product."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@_without_subnormals()
def fit(
    model: nn.Module, loss: Callable[[Minibatch], Tensor], stream: Iterable[Minibatch], schedule: Schedule
) -> None:
    """Train on `schedule.steps` batches. The model is left on the CPU, with its weights' moving average."""
    device, steps = training_device(), schedule.steps
    parameters = list(model.to(device).train().parameters())
    optimiser = torch.optim.AdamW(
        parameters, schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
    )
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (WARM_UP * steps), (1 - step / steps) / (1 - WARM_UP), 1)
    )
    decay = max(0.0, 1 - AVERAGE_EVERY / (AVERAGED_SHARE * steps))
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(decay))
    for step, batch in enumerate(stream):
        loss(batch.to(device)).backward()
        nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimiser.step()
        optimiser.zero_grad()
        scheduler.step()
        if (steps - 1 - step) % AVERAGE_EVERY == 0:
            average.update_parameters(model)
    model.load_state_dict(average.module.state_dict())
    model.cpu().eval()


def infer_with(model: Callable[[Tensor, Tensor], Tensor]) -> Infer:
    @torch.no_grad()
    def infer(inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        window, context = (torch.from_numpy(inputs[name]).split(1024) for name in ("window", "context"))
        return torch.cat([model(*part) for part in zip(window, context, strict=True)]).numpy()

    return infer

import pytest
import torch

from ruld_trainer.networks.bands import Bands
from ruld_trainer.networks.heads import Minibatch, PointHead
from ruld_trainer.networks.network import LastCycleAttention, Network
from ruld_trainer.networks.presets import PRESETS


def size(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_the_reference_preset_is_the_published_design(bundle):
    network = Network(bundle.spec, PRESETS["reference"])
    assert size(network.convolutions[:2]) == 3392
    assert size(network.convolutions) == pytest.approx(53_000, rel=0.01)
    assert size(network) == pytest.approx(3_500_000, rel=0.03)


def test_attention_for_the_last_cycle_equals_torchs_full_attention():
    torch.manual_seed(0)
    ours, full = LastCycleAttention(16, 4, 10), torch.nn.MultiheadAttention(16, 4)
    projections = (ours.query, ours.key, ours.value)
    full.in_proj_weight.data = torch.cat([each.weight for each in projections])
    full.in_proj_bias.data = torch.cat([each.bias for each in projections])
    full.out_proj.load_state_dict(ours.out.state_dict())
    cycles = torch.randn(10, 3, 16)
    torch.testing.assert_close(ours(cycles), ours.norm(cycles + full(cycles, cycles, cycles)[0])[-1])


@pytest.mark.parametrize("cap", [5, 125, 60_000])
def test_an_even_distribution_has_the_mean_and_quantiles_that_it_should(cap):
    bands = Bands(cap)
    curve = ((bands.knots + 1) / (cap + 1)).clamp(max=1)[None]  # 0 to the cap, each as likely
    assert bands.mean(curve).item() == pytest.approx(cap / 2, rel=1e-4)
    expected = [max(0, share * (cap + 1) - 1) for share in (0.05, 0.5, 0.95)]
    assert bands.quantiles(curve)[0].tolist() == pytest.approx(expected, rel=1e-4)


def test_a_censored_label_only_rules_out_the_bands_that_it_outlasted():
    bands = Bands(125)
    (chances,) = bands.targets(torch.zeros(1, bands.count), torch.tensor([40.0]), torch.tensor([False]))
    outlasted = int((bands.knots <= 40).sum())
    assert chances[:outlasted].sum() < 1e-9
    assert chances[outlasted:].tolist() == pytest.approx(
        [1 / (bands.count - outlasted)] * (bands.count - outlasted)
    )


def test_the_reference_head_punishes_a_censored_label_only_from_below(bundle):
    head = PointHead(1, bundle.spec)
    head.rul.weight.data[:], head.rul.bias.data[:] = 1 / 125, 0

    def loss(estimate, failed):
        batch = Minibatch(None, None, torch.tensor([40.0]), torch.tensor([failed]), None, 1, None, None)
        return head.loss(torch.tensor([[estimate]]), batch).item()

    assert loss(100.0, failed=False) == 0
    assert min(loss(10.0, failed=False), loss(100.0, failed=True)) > 100

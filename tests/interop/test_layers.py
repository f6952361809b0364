"""Layers that are exported with dynamic sizes, lowered once, and run at other sizes."""

import primref
import primref.torch
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional as F

pytestmark = pytest.mark.filterwarnings("ignore")


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def attend(x, **options):
    return F.scaled_dot_product_attention(x, x[:, :2, 1:], x[:, 2:, 1:], enable_gqa=True, **options)


# Each takes [batch, 4, height, width].
LAYERS = {
    "conv": nn.Conv2d(4, 6, 3, stride=2, padding=1, dilation=(1, 2), groups=2),
    "conv_same": nn.Conv2d(4, 2, (2, 3), padding="same"),
    "conv_circular": nn.Conv2d(4, 2, 3, padding=1, padding_mode="circular"),
    "conv_transpose": nn.ConvTranspose2d(4, 2, 3, stride=2, padding=1, output_padding=1),
    "conv1d": nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 3, 5, stride=3), nn.AvgPool1d(2, padding=1)),
    "max_pool": nn.MaxPool2d(3, 2, 1, ceil_mode=True, return_indices=True),
    "avg_pool": nn.AvgPool2d(3, 2, 1, ceil_mode=True),
    "avg_pool_without_padding": nn.AvgPool2d(3, 2, 1, count_include_pad=False),
    "global_pool": nn.AdaptiveAvgPool2d(1),
    "adaptive_avg_pool": nn.AdaptiveAvgPool2d((3, None)),
    "adaptive_max_pool": nn.AdaptiveMaxPool2d((4, 3), return_indices=True),
    "pads": nn.Sequential(
        nn.ReflectionPad2d(2), nn.ReplicationPad2d((1, -1, 0, 3)), nn.ConstantPad2d((-1, 2, 1, 0), 7)
    ),
    "pad_to_multiple": lambda x: F.pad(x, (0, -x.size(3) % 4, x.size(0) - 2, 0)),
    "nearest": nn.Upsample(scale_factor=(2, 1.5)),
    "nearest_to_size": lambda x: F.interpolate(x, (x.size(3), 5)),
    "bilinear": nn.Upsample(scale_factor=2, mode="bilinear"),
    "bilinear_to_size": lambda x: F.interpolate(x, (x.size(3), 5), mode="bilinear", align_corners=True),
    "bilinear_to_nearly_the_same_size": nn.Upsample(scale_factor=1.125, mode="bilinear"),
    "bicubic": lambda x: F.interpolate(x, (x.size(3), 5), mode="bicubic"),
    "norms": nn.Sequential(nn.BatchNorm2d(4), nn.GroupNorm(2, 4), nn.InstanceNorm2d(4, affine=True)),
    "batch_statistics": nn.BatchNorm2d(4, track_running_stats=False),
    "layer_norms": lambda x: F.layer_norm(x, x.shape[2:]) + F.rms_norm(x, x.shape[3:]),
    "activations": nn.Sequential(nn.PReLU(4), nn.GELU(), nn.Dropout(inplace=True), nn.SiLU(inplace=True), nn.GLU(1)),
    "causal_attention": lambda x: attend(x, is_causal=True),
    "masked_attention": lambda x: attend(x, attn_mask=(x[:, :1, :, :1] > 0) & (x[:, :1, 1:, :1] > 0).transpose(2, 3)),
}


@pytest.mark.parametrize("name", LAYERS)
@torch.no_grad()
def test_a_layer_runs_at_any_size(name, tmp_path):
    torch.manual_seed(0)
    model = Function(LAYERS[name]).eval()
    sizes = {dim: Dim.DYNAMIC for dim in (0, 2, 3)}
    program = torch.export.export(model, (torch.randn(3, 4, 9, 11),), dynamic_shapes=(sizes,))
    torch.export.save(program, tmp_path / "layer.pt2")
    lowered = primref.decompose(primref.load(tmp_path / "layer.pt2"))
    assert primref.check(lowered, "prims") == []
    assert not any("as_strided" in node.op for node in lowered.nodes)
    module = primref.torch.decompose(program).module()
    for shape in ((3, 4, 9, 11), (2, 4, 12, 10), (4, 4, 7, 13)):
        x = torch.randn(shape)
        expected = model(x)
        results = [primref.run(lowered, x, backend=backend) for backend in ("reference", "cpu")]
        for result in results:
            actual = tuple(map(torch.from_dlpack, result)) if isinstance(expected, tuple) else torch.from_dlpack(result)
            torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)
        torch.testing.assert_close(module(x), expected, rtol=1e-4, atol=1e-5)


def test_a_batch_norm_that_trains_updates_its_statistics():
    layer, x = nn.BatchNorm1d(3), torch.arange(6.0).reshape(2, 3)
    lowered = primref.torch.decompose(torch.export.export(nn.BatchNorm1d(3), (x,))).module()
    torch.testing.assert_close(lowered(x), layer(x))
    torch.testing.assert_close(dict(lowered.state_dict()), dict(layer.state_dict()))


def test_two_kept_dropouts_stay_two():
    program = torch.export.export(Function(lambda x: F.dropout(x) - F.dropout(x)), (torch.ones(200),))
    assert primref.torch.decompose(program, keep=["dropout"]).module()(torch.ones(200)).any()


def test_a_large_mean_costs_a_norm_no_digits():
    x = torch.randn(3, 2, 64, generator=torch.Generator().manual_seed(0)) + 1e3
    for layer in (nn.LayerNorm(64, elementwise_affine=False), nn.GroupNorm(1, 2, affine=False)):
        program = torch.export.export(layer, (x,))
        for graph in (primref.torch.to_graph(program), primref.decompose(primref.torch.to_graph(program))):
            torch.testing.assert_close(
                torch.from_dlpack(primref.run(graph, x)), layer(x.double()).float(), rtol=0, atol=2e-4
            )

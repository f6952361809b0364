"""Views as another dtype, conjugate views, and Fourier transforms, beside eager PyTorch."""

import math

import primref
import primref.torch
import pytest
import torch
from exports import assert_keeps_meaning, export, ops_in
from primref.ops import aten

pytestmark = pytest.mark.filterwarnings("ignore")

RANDOM = torch.Generator().manual_seed(0)
Z = torch.randn(3, 4, dtype=torch.complex64, generator=RANDOM)
X = torch.randn(3, 4, generator=RANDOM)


def writes_parts(z):
    z.real.mul_(2)
    z.t()[1:].imag.add_(1)
    return z * 1j, z.imag + 0


def writes_pairs(x):
    torch.view_as_complex(x.view(3, 2, 2))[1:].mul_(1j)
    return x + 1


def writes_through_conj(z):
    mirrored = z.conj()
    mirrored[0].mul_(2j)
    before = mirrored + 0
    z.add_(1j)
    mirrored.imag[1].sub_(3)
    return before, mirrored.resolve_conj(), z.mH @ z, mirrored.conj() + 0


def writes_bits(x):
    x.view(torch.int32)[0].bitwise_and_(0x7FFFFFFF)
    x.view(torch.uint8)[1:, ::4].zero_()
    return x + 0, x.view(torch.int16).long().sum(), x.view(torch.int64) % 1000


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (writes_parts, Z),
        (writes_parts, Z.t()),
        (writes_pairs, X),
        (writes_through_conj, Z),
        (lambda z: z.mH.imag * 1, Z),
    ],
)
def test_writes_through_parts_and_conjugates(function, x):
    assert_keeps_meaning(function, (x,), routes=("prims", "functional", "core-aten"))


def test_writes_through_bits():
    assert_keeps_meaning(writes_bits, (X,), routes=("prims", "functional"), rtol=0, atol=0)


def test_a_conjugate_view_as_an_output_has_the_conjugates():
    graph = primref.decompose(primref.torch.to_graph(export(lambda z: z.conj()[1], Z)))
    assert torch.equal(torch.from_dlpack(primref.run(graph, Z)), Z.conj()[1])
    with pytest.raises(NotImplementedError, match="use conj_physical"):
        aten.conj(Z)


def test_the_range_of_an_integer_says_nothing_of_its_bytes():
    def function(table):
        return table[(torch.arange(4, dtype=torch.int32) + 126).view(torch.int8)[::4].long()]

    assert_keeps_meaning(function, (torch.arange(130.0),), routes=())
    graph = primref.decompose(
        primref.torch.to_graph(export(function, torch.arange(130.0))), {"ops": ["prims"], "negative_indices": False}
    )
    assert torch.equal(torch.from_dlpack(primref.run(graph, torch.arange(130.0))), function(torch.arange(130.0)))


def test_the_sign_of_a_nan():
    x = torch.tensor([math.nan, 0.0, 1.0])
    x = torch.cat([x, -x])
    assert torch.from_dlpack(aten.signbit(x)).tolist() == [False] * 3 + [True] * 3
    assert torch.from_dlpack(aten.copysign(torch.ones(6), x)).tolist() == [1] * 3 + [-1] * 3
    for target in ("core-aten", "accelerator"):
        assert not any(
            "dtype" in op for op in ops_in(primref.decompose(primref.trace(lambda x: aten.signbit(x), x), target))
        )


def test_core_aten_refuses_parts_that_it_cannot_compute():
    graph = primref.decompose(primref.trace(lambda z: aten.imag(z), Z), "core-aten")
    with pytest.raises(RuntimeError, match="must be finite"):
        primref.run(graph, torch.full_like(Z, complex(math.inf, 1)))


@pytest.mark.parametrize("length", [1, 2, 97, 1000, 4096, 65537])
def test_a_transform_of_any_length(length):
    z = torch.randn(length, dtype=torch.complex128, generator=RANDOM)
    torch.testing.assert_close(
        torch.from_dlpack(aten.fft_fft(z, None, -1, "ortho")), torch.fft.fft(z, norm="ortho"), rtol=0, atol=1e-13
    )


def test_spectrograms_at_any_length():
    def function(x):
        window = torch.hann_window(16)
        spectra = torch.stft(x, 16, window=window, return_complex=True)
        return (
            spectra.abs(),
            torch.istft(spectra * 1j, 16, window=window),
            torch.fft.irfft(torch.fft.rfft(x)),
            torch.fft.ifft2(x).real * 1,
        )

    calls = [(torch.randn(shape, generator=RANDOM),) for shape in [(2, 50), (3, 70)]]
    assert_keeps_meaning(function, *calls, dynamic=True, routes=("prims", "core-aten"), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_an_angle_has_pytorchs_strides(dtype):
    x = torch.randn(4, 3, dtype=dtype).t()
    torch.testing.assert_close(torch.from_dlpack(primref.ops.aten.angle(x)), x.angle(), check_stride=True)

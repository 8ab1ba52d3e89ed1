"""The op with other numbers of bands than three, and with more than 16 filters."""

import numpy as np
import pytest
import torch
import twins
from test_op_kernels import DTYPES, LAYOUTS, check_against_twins, misaligned
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

from rgbw_isp import CFA, Mosaic, mosaic, mosaic_adjoint, mosaic_loss

# (width, filters, bands), around the lengths of a vector, a chunk and a register's table.
SHAPES = [
    *((width, 1 + width % 16, 1 + width) for width in (1, 3, 4, 7, 8, 15, 16, 17, 32)),
    *((35, filters, 3 + filters % 2) for filters in (17, 18, 32, 33, 64, 65, 255)),
    (8192 + 19, 25, 31),
    (21, 2, 1),
    (5, 3, 2),
]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_tail_length_and_misalignment(backend, dtype, layout):
    for width, filters, bands in SHAPES:
        options = {"filters": filters, "bands": bands, "dtype": dtype, "device": backend}
        rgb, raw, cfa = twins.problem(2, 1, width, per_sample=width % 3 == 0, **options)
        cfa = CFA.unchecked(misaligned(cfa.indices, width % 5), cfa.responses / bands)
        rgb = misaligned(rgb.contiguous(memory_format=layout), width % 5)
        check_against_twins(rgb, misaligned(raw, width % 5), cfa)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("bands", "side"), [(3, 1185), (31, 369)])
def test_images_that_are_written_past_the_cache(instruction_set, layout, bands, side):
    rgb, raw, cfa = twins.problem(1, side, side, bands=bands)
    rgb = rgb.contiguous(memory_format=layout).requires_grad_()
    got, want = (torch.autograd.grad(f(rgb, cfa), rgb, raw) for f in (mosaic, twins.mosaic))
    assert_close(got, want)


@pytest.mark.parametrize("shape", [(0, 4, 4), (2, 0, 4)])
def test_empty_images(device, shape):
    check_against_twins(*twins.problem(*shape, bands=5, device=device))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_nan_stays_at_its_own_site(backend, layout):
    rgb, raw, cfa = twins.problem(1, 1, 40, bands=5, device=backend)
    rgb[0, :, 0, 7], raw[0, 0, 0, 7] = torch.nan, 0
    cfa.responses.requires_grad_()
    sensed = mosaic(rgb.contiguous(memory_format=layout), cfa)
    assert sensed.isnan().flatten().nonzero().tolist() == [[7]]
    assert torch.autograd.grad(sensed, cfa.responses, raw)[0].isfinite().all()


@pytest.mark.parametrize("index", [20, 255])
def test_index_outside_the_table_is_never_followed(backend, index):
    rgb, raw, cfa = twins.problem(filters=20, bands=4, device=backend)
    cfa.indices[-1, -1] = index
    for call in (lambda: mosaic(rgb, cfa), lambda: mosaic_adjoint(raw, cfa)):
        if backend == "cuda":
            assert call().isnan().any()
        else:
            with pytest.raises(ValueError, match="outside its table of 20"):
                call()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_sums_do_not_depend_on_the_thread_count(set_threads, layout):
    rgb, raw, cfa = twins.problem(2, 301, 303, bands=4)
    rgb, results = rgb.contiguous(memory_format=layout), []
    cfa.responses.requires_grad_()
    for threads in (1, 3):
        set_threads(threads)
        results.append(torch.autograd.grad(mosaic(rgb, cfa), cfa.responses, raw))
    assert_close(*results, rtol=0, atol=0)
    assert_close(
        results[0],
        torch.autograd.grad(twins.mosaic(rgb, cfa), cfa.responses, raw),
        rtol=1e-4,
        atol=0,
    )


def test_derivatives_and_opcheck(device):
    rgb, raw, cfa = twins.problem(1, 2, 3, bands=4, dtype=torch.float64, device=device)
    inputs = [tensor.requires_grad_() for tensor in (rgb, raw, cfa.responses)]

    def loss(rgb, raw, table):
        return mosaic_loss(rgb, raw, cfa.with_responses(table), (1, 2, 0, 3))

    assert gradcheck(loss, inputs, check_forward_ad=True) and gradgradcheck(loss, inputs)
    torch.library.opcheck(torch.ops.rgbw_isp.mosaic_adjoint, (raw, cfa.indices, inputs[2], True))


def test_the_wrong_number_of_bands_is_named():
    with pytest.raises(ValueError, match=r"must be \(N, 31, H, W\)"):
        mosaic(torch.rand(1, 3, 5, 7), twins.problem(bands=31)[2])


@pytest.mark.parametrize("filters", [16, 17, 31, 32, 255])
def test_random_cfas_of_many_filters_have_exact_counts(device, filters):
    ratio = 1 + np.arange(filters) % 3
    options = {"ratio": ratio, "responses": torch.rand(filters, 8), "device": device}
    cfa = CFA.random(10, ratio.sum(), 3, **options)
    assert np.bincount(cfa.indices.cpu().flatten()).tolist() == (10 * ratio).tolist()
    image = torch.rand(1, 8, 9, 11, device=device)
    assert_close(Mosaic(cfa)(image), twins.mosaic(image, CFA.random(9, 11, 3, **options)))

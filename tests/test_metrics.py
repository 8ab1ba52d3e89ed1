import numpy as np
import pytest
import torch
from samples import photo
from scipy.ndimage import gaussian_filter
from skimage.color import deltaE_ciede2000, rgb2lab, rgb2xyz, xyz2lab
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from rgbw_isp import InputError, compare
from rgbw_isp.metrics import cpsnr, delta_e, fsimc, scielab, ssim


def distorted(name, height, width):
    image = (
        photo(height, width)
        if height < 300
        else photo(300, 300).repeat(2, 0).repeat(2, 1)[:height, :width]
    )
    noise = np.random.default_rng(0).normal(0, 0.05, image.shape)
    changed = {
        "noise": image + noise,
        "blur": (image + np.roll(image, 2, 1)) / 2,
        "colour": image[..., ::-1],
    }[name]
    return image, changed.clip(0, 1)


# The values are piq 0.8.0's, for piq.fsim(chromatic=True).
@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (("noise", 128, 160), 0.91264),
        (("blur", 101, 75), 0.85713),
        (("colour", 64, 64), 0.96060),
        (("noise", 512, 600), 0.97379),
    ],
)
def test_fsimc_matches_piq(case, expected):
    assert fsimc(*distorted(*case)) == pytest.approx(expected, abs=2e-4)


def test_identical_images():
    assert compare(photo(), photo()) == pytest.approx(
        {"cpsnr": np.inf, "ssim": 1, "fsimc": 1, "delta_e": 0, "scielab": 0}, abs=1e-6
    )


def test_cpsnr_pools_the_channels_and_scales_integers():
    assert cpsnr(np.zeros((4, 4, 3)), np.full((4, 4, 3), [0.1, 0, 0])) == pytest.approx(
        20 + 10 * np.log10(3)
    )
    assert cpsnr(np.full((4, 4, 3), 51, "u1"), np.full((4, 4, 3), 0.3)) == pytest.approx(
        20, abs=1e-4
    )


def test_colour_differences_agree_on_uniform_patches():
    white, black = np.ones((9, 9, 3)), np.zeros((9, 9, 3))
    assert delta_e(white, black) == pytest.approx(100, abs=0.01)
    pair = white * [0.7, 0.3, 0.2], white * [0.6, 0.35, 0.3]
    assert scielab(*pair) == pytest.approx(delta_e(*pair), rel=1e-3)


def test_scielab_forgives_fine_colour_noise_and_not_a_cast():
    grey, tint = np.full((64, 64, 3), 0.5), np.array([0.04, -0.02, 0.04])
    checks = (np.indices((64, 64)).sum(0) % 2 * 2 - 1)[..., None]
    assert delta_e(grey, grey + checks * tint) > 5 and scielab(grey, grey + tint) > 5
    assert scielab(grey, grey + checks * tint) < 0.7


def plain_scielab_planes(rgb, samples_per_degree):
    """ISETCam's definition in float64, by SciPy's separable Gaussians and scikit-image's Lab."""
    to_opponent = np.array(
        [
            [0.2787336, 0.7218031, -0.1065520],
            [-0.4487736, 0.2898056, 0.0771569],
            [0.0859513, -0.5899859, 0.5011089],
        ]
    )
    half_widths = [(0.05, 0.225, 7.0), (0.0685, 0.826), (0.0920, 0.6451)]
    weights = [(1.00327, 0.114416, -0.117686), (0.616725, 0.383275), (0.567885, 0.432115)]
    planes = np.moveaxis(rgb2xyz(rgb.astype(float)) @ to_opponent.T, 2, 0)
    for plane, widths, shares in zip(planes, half_widths, weights, strict=True):
        sigmas = np.array(widths) * samples_per_degree / np.sqrt(2 * np.log(2))
        blurs = [gaussian_filter(plane, s, radius=samples_per_degree // 2) for s in sigmas]
        plane[...] = np.average(blurs, 0, shares)
    return xyz2lab(np.moveaxis(planes, 0, 2) @ np.linalg.inv(to_opponent).T)


@pytest.mark.parametrize("name", ["noise", "blur", "colour"])
@pytest.mark.parametrize("samples_per_degree", [23, 41])
def test_scielab_matches_an_independent_calculation(name, samples_per_degree):
    pair = distorted(name, 70, 90)
    expected = deltaE_ciede2000(*(plain_scielab_planes(rgb, samples_per_degree) for rgb in pair))
    assert scielab(*pair, samples_per_degree) == pytest.approx(expected.mean(), rel=1e-3)


@pytest.mark.parametrize("image", [photo(64, 64), photo().astype(int), photo() * np.nan])
def test_unusable_pairs(image):
    with pytest.raises(InputError):
        compare(photo(), image)


@pytest.mark.parametrize("size", [(11, 11), (75, 1100), (333, 420)])
def test_strips_give_the_whole_image_s_value(size):
    rng = np.random.default_rng(0)
    first = rng.random((*size, 3), np.float32)
    spread = np.linspace(0, 0.2, size[0], dtype=np.float32)[:, None, None]
    second = (first + spread * rng.standard_normal(first.shape, np.float32)).clip(0, 1)
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2}
    whole = {
        cpsnr: peak_signal_noise_ratio(first, second, data_range=1),
        ssim: structural_similarity(first, second, data_range=1, **options),
        delta_e: deltaE_ciede2000(rgb2lab(first), rgb2lab(second)).mean(),
    }
    for measure, expected in whole.items():
        assert measure(first, second) == pytest.approx(
            expected, 1e-3 if measure is delta_e else 1e-6
        )


def as_batch(*images):
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)


@pytest.mark.parametrize("measure", [cpsnr, ssim, delta_e])
def test_tensors_give_the_arrays_values(device, measure):
    pairs = [distorted(name, 40, 52) for name in ("noise", "blur", "colour")]
    pairs.append(np.random.default_rng(0).uniform(-0.1, 1.1, (2, 40, 52, 3)))
    first, second = (as_batch(*side).float().to(device) for side in zip(*pairs, strict=True))
    expected = [measure(*pair) for pair in pairs]
    with torch.autocast(device, torch.bfloat16):
        each = measure(first, second, per_image=True)
    assert each.device == first.device
    assert each.tolist() == pytest.approx(expected, rel=1e-4, abs=2e-5)
    assert measure(first[0], second[0]).item() == pytest.approx(expected[0], rel=1e-4)
    assert measure(first[:1].cpu().numpy(), second[:1]).item() == pytest.approx(
        expected[0], rel=1e-4
    )
    pooled = -10 * np.log10(np.mean(10 ** (-np.array(expected) / 10)))
    whole = pooled if measure is cpsnr else np.mean(expected)
    assert measure(first, second).item() == pytest.approx(whole, rel=1e-4)
    eight_bits = (255 * first).clamp(0, 255).byte()
    assert measure(eight_bits, second) == measure(eight_bits / 255, second)


def test_ciede2000_matches_scikit_image_over_all_hues():
    from rgbw_isp.metrics.tensors import ciede2000

    pair = np.random.default_rng(0).uniform([0, -100, -100], 100, (2, 5000, 3))
    pair[0, :100, 1:] = pair[1, 50:150, 1:] = 0
    found = ciede2000(*(torch.from_numpy(lab).unbind(1) for lab in pair))
    assert found.numpy() == pytest.approx(deltaE_ciede2000(*pair), rel=1e-9)


@pytest.mark.parametrize("measure", [cpsnr, ssim, delta_e])
def test_measures_serve_as_losses(measure):
    pair = torch.rand(2, 1, 3, 11, 12, dtype=torch.float64).mul(0.9).add(0.05).unbind()
    assert torch.autograd.gradcheck(measure, [x.requires_grad_() for x in pair], fast_mode=True)

    # Equal images, black, grey, white and values out of range all have finite gradients.
    levels = torch.tensor([0, 1e-20, 0.5, 1, 1.5]).view(5, 1, 1, 1).expand(5, 3, 12, 12)
    for reference in (levels, levels.flip(0), torch.rand_like(levels)):
        image = levels.clone().requires_grad_()
        measure(reference, image, per_image=True).sum().backward()
        assert image.grad.isfinite().all()
    assert image.grad[-1].any()


@pytest.mark.parametrize(
    "pair",
    [
        (torch.rand(1, 3, 12, 12), torch.rand(2, 3, 12, 12)),
        (torch.rand(1, 3, 8, 12),) * 2,
        (torch.rand(1, 12, 12, 3),) * 2,
        (torch.ones(1, 3, 12, 12, dtype=torch.int64),) * 2,
    ],
)
def test_unusable_tensors(pair):
    with pytest.raises(InputError):
        ssim(*pair)

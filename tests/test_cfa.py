import hashlib

import numpy as np
import pytest
import torch

from rgbw_isp import CFA, InputError, Noise
from rgbw_isp.model.layouts import NAMED_TILES, RandomLayout, parse_layout


# Stored raws name their CFA by its seed, so these digests can never change.
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("options", "digest"),
    [
        ({"seed": 0}, "c1d4988ceeb29ce7"),
        ({"seed": 2**40 + 7, "ratio": (1, 2, 1, 4)}, "6af31d27d071e07d"),
        ({"seed": 5, "stratified": True}, "3e9136f1aafb7a05"),
    ],
)
def test_a_seed_gives_the_same_bytes_everywhere(backend, set_threads, threads, options, digest):
    set_threads(threads)
    indices = CFA.random(511, 769, device=backend, **options).indices.cpu().numpy()
    assert hashlib.sha256(indices).hexdigest()[:16] == digest
    assert np.array_equal(RandomLayout(**options).indices(511, 769), indices)


@pytest.mark.parametrize("stratified", [False, True])
def test_counts_are_exact_and_windows_match(backend, stratified):
    rng = np.random.default_rng(0)
    for seed in range(60):
        height, width = np.exp(rng.uniform(0, 5, 2)).astype(int).tolist()
        ratio = (1, 1, 1, 3) if seed % 2 else (1, *rng.integers(0, 5, rng.integers(16)).tolist())
        options = {
            "ratio": ratio,
            "stratified": stratified,
            "responses": torch.rand(len(ratio), 3),
            "device": backend,
        }
        cfa = CFA.random(height, width, seed, **options)
        counts = np.bincount(cfa.indices.cpu().flatten(), minlength=len(ratio))
        assert np.abs(counts - np.array(ratio) / sum(ratio) * height * width).max() < 1
        top, left = int(rng.integers(height)), int(rng.integers(width))
        window = top, left, (height - top + 1) // 2, (width - left + 1) // 2
        assert CFA.random(height, width, seed, window=window, **options).indices.equal(
            cfa.crop(*window).indices
        )


def test_window_of_a_cfa_too_large_to_store(backend):
    side = 1_000_000
    window = CFA.random(side, side, window=(side - 300, side - 300, 300, 300), device=backend)
    assert (window.indices == 3).float().mean().item() == pytest.approx(0.5, abs=0.01)


def white_spectrum(**options):
    white = (CFA.random(512, 512, **options).indices == 3).numpy() - 0.5
    return np.abs(np.fft.fft2(white)) ** 2 / white.size / 0.25


def test_random_layout_is_white_noise_and_stratified_is_blue():
    spectrum = white_spectrum()
    assert spectrum.max() < 18  # the largest of 131072 exponential draws is about 12
    assert spectrum[1:32, 1:32].mean() == pytest.approx(1, abs=0.15)
    assert white_spectrum(stratified=True)[1:32, 1:32].mean() < 0.1


def test_seeds_are_independent():
    agreement = (CFA.random(300, 300, 1).indices == CFA.random(300, 300, 2).indices).float().mean()
    assert agreement.item() == pytest.approx(1 / 3, abs=0.01)


def test_tiles_repeat_from_the_top_left():
    assert CFA.tiled("RG/BW", 3, 3).indices.tolist() == [[0, 1, 0], [2, 3, 2], [0, 1, 0]]
    assert CFA.named("GRBG", 2, 2).indices.tolist() == [[1, 0], [2, 1]]
    assert CFA.named("random", 9, 9, 4).indices.equal(CFA.random(9, 9, 4).indices)
    assert parse_layout(" wbwg / bwgw / wgwr / gwrw ") == parse_layout("Kodak")
    assert CFA.tiled("kodak", 4, 4, white_response=(1, 2, 0.5)).responses[3].tolist() == [1, 2, 0.5]


@pytest.mark.parametrize("name", NAMED_TILES)
def test_named_tiles_see_all_three_colours(name):
    cfa = CFA.named(name, 12, 12)
    assert torch.linalg.matrix_rank(cfa.responses[cfa.indices.unique().long()]) == 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: CFA.tiled("RG/G", 4, 4), "differ in length"),
        (lambda: CFA.tiled("RG/GX", 4, 4), "letters"),
        (lambda: CFA.named("bayer", 4, 4), "unknown CFA"),
        (lambda: CFA.named("random:1:x", 4, 4), "write a ratio"),
        (lambda: CFA.random(4, 4, ratio=(0, 0)), "not all zero"),
        (lambda: CFA.random(-1, 4), "sides"),
        (lambda: CFA.random(4, 4, window=(2, 2, 3, 1)), "outside"),
        (lambda: CFA.random(4, 4, responses=torch.eye(3)), "4 parts for 3"),
        (lambda: CFA([[0, 256]], torch.eye(3)), "index 256"),
        (lambda: CFA([[0, -1]]), "index -1"),
        (lambda: CFA([[0.5]]), "integers"),
        (lambda: CFA([[0]], torch.ones(256, 3)), "1 to 255"),
        (lambda: Noise.parse("loud"), "cannot read the noise"),
        (lambda: Noise.parse("-1"), "not negative"),
        (lambda: Noise.parse("1,2").table(4), "2 values"),
    ],
)
def test_bad_descriptions_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()

"""The classic demosaicer in plain PyTorch, on whole planes."""

import math

import numpy as np
import torch

BASIS = torch.nn.functional.normalize(torch.tensor([[1.0, 0, -1], [1, -2, 1]], dtype=torch.float64))


def blur_along(x, sigma, reach, axis, spacing=1):
    taps = torch.softmax(-0.5 * (torch.arange(-reach, reach + 1.0) / sigma) ** 2, 0)
    return sum(tap * x.roll(spacing * (shift - reach), axis) for shift, tap in enumerate(taps))


def blur(x, sigma, reach, spacing=1):
    return blur_along(blur_along(x, sigma, reach, -1, spacing), sigma, reach, -2, spacing)


def neighbours(x, axis):
    return (x.roll(1, axis) + x.roll(-1, axis)) / 2


def solve(moments, ridge, prior=0):
    uu, uv, vv = moments[:3]
    matrix = torch.stack([uu + ridge, uv, uv, vv + ridge], -1).unflatten(-1, (2, 2))
    return torch.linalg.solve(matrix, (moments[3:5] + ridge * prior).movedim(0, -1)).movedim(-1, 0)


def chroma_of(samples, site_chroma, variance):
    moments, fits = [], []
    for along, across in ((-1, -2), (-2, -1)):
        u, v, h = (plane - neighbours(plane, along) for plane in (*site_chroma, samples))
        moments.append(torch.stack([u * u, u * v, v * v, u * h, v * h, h * h]))
        line = blur_along(moments[-1], 1.5, 3, along)
        explained = (solve(line, 5e-4 * (line[0] + line[2]) + 1e-6) * line[3:5]).sum(0)
        floor = 0.22 * (variance + neighbours(variance, along) / 2) + 2e-5 * (samples - h / 2) ** 2
        fits.append(
            1 / (blur_along((line[5] - explained).clamp(min=0), 0.95, 2, across) + floor + 1e-12)
        )
    fit = (fits[0] + fits[1]) / 2
    mixed = (fits[0] * moments[0] + fits[1] * moments[1]) / (2 * fit.sqrt())
    narrow = blur(mixed, 1.15, 2)
    wide = blur(narrow, 1.6, 2, spacing=2)
    prior_weight = blur((0.03 + 2.15 * variance * fit) * fit.sqrt(), 1.15, 2)
    return solve(narrow, prior_weight, solve(wide, 1e-4 * (wide[0] + wide[2]) + 1e-9))


def denoise(luma, variance):
    weighted = torch.stack([luma, torch.ones_like(luma)]) / variance
    sums = weighted
    for offset in ((0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0)):
        back, axes = tuple(-step for step in offset), (-2, -1)
        distance = blur(
            (luma - luma.roll(back, axes)) ** 2 / (variance + variance.roll(back, axes)), 1.2, 1
        )
        likeness = 0.93 * math.exp(-(math.hypot(*offset) ** 2) / 5.8) / (1 + 0.51 * distance**2)
        sums = (
            sums + likeness * weighted.roll(back, axes) + (likeness * weighted).roll(offset, axes)
        )
    return sums[0] / sums[1]


def classic(raw, indices, responses, noise):
    raw, indices = (np.pad(plane, 16, "reflect") for plane in (raw, indices))
    gain = responses.sum(1, keepdims=True).astype(float)
    table = np.hstack([responses / gain, 1 / gain, noise / gain ** [2, 1]])
    *response, scale, read, shot = torch.from_numpy(table[indices]).unbind(-1)
    samples = torch.from_numpy(raw) * scale
    site_chroma = torch.einsum("kc,chw->khw", BASIS, torch.stack(response))
    variance = read + shot * ((neighbours(samples, 0) + neighbours(samples, 1)) / 2).clamp(min=0)
    chroma = chroma_of(samples, site_chroma, variance)
    luma = samples - (site_chroma * chroma).sum(0)
    luma = denoise(luma, variance + 1e-12) if noise.any() else luma
    return (luma + torch.einsum("kc,khw->chw", BASIS, chroma))[:, 16:-16, 16:-16].numpy()

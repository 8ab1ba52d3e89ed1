"""Our own colour formulas against colour-science."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rgbw_isp.color import cie
from rgbw_isp.color.science import colour
from rgbw_isp.color.spaces import decode_srgb, encode_srgb, encoding_steps, to_xyz
from rgbw_isp.native.develop import develop

VALUES = np.concatenate([np.linspace(-0.2, 2, 600), np.geomspace(1e-5, 0.1, 300)])


def test_srgb_curve():
    assert_allclose(encode_srgb(VALUES), colour().models.eotf_inverse_sRGB(VALUES), atol=1e-9)
    assert_allclose(decode_srgb(VALUES), colour().models.eotf_sRGB(VALUES), atol=1e-9)


@pytest.mark.parametrize(
    ("ours", "name"),
    [("srgb", "sRGB"), ("display-p3", "Display P3"), ("adobe-rgb", "Adobe RGB (1998)")],
)
def test_spaces(ours, name):
    space = colour().RGB_COLOURSPACES[name]
    matrix = colour().normalised_primary_matrix(space.primaries, space.whitepoint)
    assert_allclose(to_xyz(name), matrix, atol=1e-12)
    grey = np.linspace(0.01, 1, 50)[None, :, None].repeat(3, 2)
    assert_allclose(develop(grey, encoding_steps(ours)), space.cctf_encoding(grey), atol=1e-5)


@pytest.mark.parametrize("xy", [(0.4476, 0.4074), (0.3457, 0.3585), (0.28, 0.29)])
def test_whites(xy):
    white, target = cie.xy_to_xyz(xy), cie.xy_to_xyz(cie.D65_XY)
    assert_allclose(white, colour().xy_to_XYZ(xy))
    assert_allclose(cie.temperature(white), colour().xy_to_CCT(xy, "McCamy 1992"))
    bradford = colour().adaptation.matrix_chromatic_adaptation_VonKries(white, target, "Bradford")
    assert_allclose(cie.adaptation(white, target), bradford, atol=1e-12)


def test_lab():
    xyz = np.random.default_rng(0).permutation(VALUES).reshape(-1, 3)
    assert_allclose(cie.to_lab(xyz), colour().XYZ_to_Lab(xyz), atol=1e-9)

import pytest
import torch
from torch.testing import assert_close

from rgbw_isp import CFA, InputError, LearnedMosaic, Mosaic, read_raw


@pytest.mark.parametrize("tile", [(2, 3), (1, 4), 15, "kodak"])
def test_the_hardened_tile_is_the_one_in_use(device, tile):
    layer, rgb = LearnedMosaic(tile).to(device), torch.rand(2, 3, 17, 9, device=device)
    assert_close(layer(rgb), Mosaic(layer.harden())(rgb))
    assert layer.harden(17, 9).indices.equal(CFA.named(layer.letters, 17, 9, device=device).indices)
    layer.hard = False
    assert not layer(rgb).equal(layer.eval()(rgb))
    assert_close(layer(rgb[0]), Mosaic(layer.letters).to(device)(rgb[0]))


def test_the_command_line_takes_the_letters(run):
    letters = LearnedMosaic("BWY/WRW", "RBWY").letters
    assert letters == "BWY/WRW"
    assert run(f"simulate photo.png -o learnt.tiff --cfa {letters}")[0] == 0
    assert read_raw("learnt.tiff").raw.layout.letters == letters


@pytest.mark.parametrize("hard", [True, False])
def test_it_learns_a_tile_of_any_bands(hard):
    table, wanted = torch.rand(5, 8), torch.randint(5, (3, 3))
    target, layer = (
        Mosaic(CFA.tiled(wanted, 3, 3, responses=table)),
        LearnedMosaic(3, table, hard=hard),
    )
    optimiser = torch.optim.Adam(layer.parameters(), 0.1)
    for _ in range(60):
        scene = torch.randn(4, 8, 12, 12)
        optimiser.zero_grad()
        (layer(scene) - target(scene)).square().mean().backward()
        optimiser.step()
    assert layer.harden().indices.tolist() == wanted.tolist()


def test_each_site_has_its_filter_s_noise():
    layer = LearnedMosaic("RG/BW", noise="0.04,0.03,0.02,0.01/0.001")
    cells = layer(torch.ones(1, 3, 400, 400)).view(200, 2, 200, 2)
    variances = torch.tensor([0.04, 0.03, 0.02, 0.01]) ** 2 + 0.001
    assert_close(cells.var((0, 2)).flatten(), variances, rtol=0.03, atol=0)
    assert_close(layer.noise.read**2 + layer.noise.shot, variances)


def test_gradcheck_of_soft_choices(device):
    layer = LearnedMosaic(2, noise="0.04,0.03,0.02,0.01/0.01", hard=False).to(device, torch.float64)

    def call(rgb, _):
        return layer(rgb, torch.Generator(device).manual_seed(0))

    rgb = torch.rand(1, 3, 3, 4, dtype=torch.float64, device=device, requires_grad=True)
    assert torch.autograd.gradcheck(call, (rgb, layer.logits))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LearnedMosaic(16), "1 to 255 sites"),
        (lambda: LearnedMosaic("random"), "not a tile"),
        (lambda: LearnedMosaic("kodak", "RGB"), "not among the choices"),
        (lambda: LearnedMosaic(4, "RGX"), "letters from"),
        (lambda: LearnedMosaic(4, torch.eye(3)).letters, "has no letters"),
    ],
)
def test_misuse_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()

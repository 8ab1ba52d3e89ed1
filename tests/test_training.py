import functools
from pathlib import Path

import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from rgbw_isp import InputError
from rgbw_isp.nn.weights import load_network, read_tensors
from rgbw_isp.training import demosaicing as recipe
from rgbw_isp.training.scenes import generate_scenes


def test_scenes_are_seeded_varied_and_in_range():
    scenes = generate_scenes(6, 64, seed=0).float()
    assert scenes.equal(generate_scenes(6, 64, seed=0).float())
    assert scenes.min() >= 0 and scenes.max() <= 1 and (scenes.std((1, 2, 3)) > 0.01).all()


@pytest.mark.parametrize("model", ["fast", "merger"])
def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch, model):
    monkeypatch.setattr(recipe, "_STEPS_PER_ROUND", 2)
    monkeypatch.setattr(recipe, "_CHECKPOINT_SECONDS", 0)
    train = functools.partial(recipe.train, steps=5, model=model, batch=2, crop=32)

    def interrupt(job, done, total):
        if done == 3:
            raise KeyboardInterrupt

    train(tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "resumed", progress=interrupt)
    with pytest.raises(InputError, match="differs in its start"):
        train(tmp_path / "resumed", start=tmp_path / "whole")
    steps = []
    train(tmp_path / "resumed", progress=lambda job, done, total: steps.append(done))
    assert steps == [3, 4, 5]
    assert_close(
        *(read_tensors(tmp_path / name)[0] for name in ("whole", "resumed")),
        rtol=0,
        atol=0,
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["resumed", "whole"]


def test_training_goes_on_from_weights_with_photographs(run):
    Path("photos").mkdir()
    Path("photo.png").rename("photos/a.png")
    assert run("train --model fast --steps 1 -o first")[0] == 0
    for name, options in (("plain", ""), ("mixed", "--data photos")):
        assert run(f"train --start first --steps 1 -o {name} {options}")[0] == 0
    first, plain, mixed = (
        load_network(Path(name)).head.weight for name in ("first", "plain", "mixed")
    )
    assert_close(mixed, first, rtol=0, atol=1e-3)
    assert not mixed.equal(plain)


def test_the_optimiser_solves_a_small_regression():
    network = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Linear(32, 4))
    inputs = torch.randn(64, 8)
    optimiser, target = recipe.Muon(network), inputs @ torch.randn(8, 4) / 3

    def loss():
        return (network(inputs) - target).square().mean()

    assert max(optimiser.descend(loss, lambda step: 0.05 * (1 - step / 200), 200)) == 200
    assert loss() < 1e-4


def test_a_checkpoint_knows_its_photographs(tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "_STEPS_PER_ROUND", 1)
    monkeypatch.setattr(recipe, "_CHECKPOINT_SECONDS", 0)
    train = functools.partial(recipe.train, tmp_path / "w", 3, model="fast", batch=1, crop=32)

    def interrupt(job, done, total):
        if done == 2:
            raise KeyboardInterrupt

    Image.new("RGB", (80, 80), "red").save(tmp_path / "a.png")
    with pytest.raises(KeyboardInterrupt):
        train(data=tmp_path, progress=interrupt)
    Image.new("RGB", (80, 80), "blue").save(tmp_path / "a.png")
    with pytest.raises(InputError, match="differs in its photographs"):
        train(data=tmp_path)

"""Exported models, run without the package's ops."""

from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch.export import Dim
from torch.testing import assert_close

from rgbw_isp import (
    CFA,
    Demosaicer,
    Develop,
    InputError,
    LearnedMosaic,
    Mosaic,
    MosaicLoss,
    SensorNoise,
)

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
ANY_SIZE = ({0: Dim("batch"), 2: Dim("height", min=5), 3: Dim("width", min=5)},)


def run_onnx(model, **inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    found = session.run(None, {name: value.numpy() for name, value in inputs.items()})
    return [torch.from_numpy(np.asarray(value)) for value in found]


def uses_only_pytorch(program):
    return not any("rgbw_isp" in str(node.target) for node in program.graph.nodes)


def test_the_command_s_model_agrees_at_any_size(run, monkeypatch):
    # Tracing takes long, so the program that the command traces is tested too.
    monkeypatch.setattr(torch.onnx, "export", convert := Mock(wraps=torch.onnx.export))
    assert run("export -o model.onnx --cfa kodak --white-response 1,1,1")[:2] == (0, "model.onnx\n")
    assert __file__.rsplit("tests", 1)[0].encode() not in Path("model.onnx").read_bytes()
    layer = Demosaicer(CFA.named("kodak", 4, 4, white_response=(1, 1, 1)))
    read = torch.tensor([0.04, 0.03, 0.03, 0.02])
    for shape, shot in [((1, 64, 48), 0.0), ((3, 21, 35), 0.001), ((1, 2, 3), 0.0)]:
        raw, shot = torch.rand(shape[0], 1, *shape[1:]), torch.full((4,), shot)
        (rgb,) = run_onnx("model.onnx", raw=raw, read=read, shot=shot)
        assert_close(rgb, layer(raw, (read, shot)), atol=1e-4, rtol=0)
    (program,), raw = convert.call_args.args, torch.rand(1, 1, 32, 9)
    assert uses_only_pytorch(program)
    assert_close(program.module()(raw, read, shot), layer(raw, (read, shot)), atol=1e-4, rtol=0)
    (image, *_) = onnx.load("model.onnx").graph.input
    sides = [side.dim_param or side.dim_value for side in image.type.tensor_type.shape.dim]
    assert sides == ["batch", 1, "height", "width"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o m.onnx --cfa random", "give --size"),
        ("-o m.onnx --cfa random --size 90000x90000", "over the limit"),
        ("-o m.onnx --cfa kodak --noise auto", "estimates nothing"),
        ("-o m.onnx --cfa kodak --weights photo.png", "not a weights file"),
        ("-o photo.png --cfa kodak --force", "must end in .onnx"),
    ],
)
def test_the_command_s_refusals(run, options, message):
    code, _, errors = run(f"export {options}")
    assert code == 1 and message in errors and not Path("m.onnx").exists()


def test_an_exported_demosaicer_must_be_told_the_noise():
    with pytest.raises(InputError, match="cannot estimate"):
        torch.export.export(Demosaicer("rggb"), (torch.rand(1, 1, 8, 8),))


class Everything(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.film = Develop(
            (2, 1, 1.5), torch.eye(3) + 0.1, "film", "display-p3", highlights="rebuild"
        )
        self.points = Develop(curve=(0, 0, 0.2, 0.5, 1, 1))
        self.learnt, self.fixed, self.loss = LearnedMosaic(3), Mosaic("sony"), MosaicLoss("sony")
        self.noise = SensorNoise("sony", 0.1, up_to=0.1001)

    def forward(self, picture):
        linear = self.film.inverse(picture)
        raw = self.learnt(linear)
        rgb = self.points(self.film(self.fixed.adjoint(self.fixed(linear))))
        return raw, rgb, self.loss(linear, raw) / raw.numel(), self.noise(raw) - raw


def test_the_other_layers_export_for_any_size():
    model = Everything().eval()
    program = torch.export.export(model, (torch.rand(2, 3, 8, 9),), dynamic_shapes=ANY_SIZE)
    assert uses_only_pytorch(program)
    converted = torch.onnx.export(program, verbose=False).model_proto.SerializeToString()
    picture = torch.rand(3, 3, 61, 70)
    for *found, noise in (program.module()(picture), run_onnx(converted, picture=picture)):
        assert_close(found, list(model(picture)[:3]), atol=1e-4, rtol=0)
        assert noise.std().item() == pytest.approx(0.1, rel=0.05)


def test_a_seeded_cfa_exports_at_one_size():
    layer, rgb = Mosaic("random"), torch.rand(1, 3, 7, 9)
    program = torch.export.export(layer, (rgb,))
    assert uses_only_pytorch(program)
    assert_close(program.module()(rgb), layer(rgb))

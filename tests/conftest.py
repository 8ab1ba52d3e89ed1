import pytest
import torch

from rgbw_isp import native

HAS_CUDA = torch.cuda.is_available() and native.cuda_version() is not None
CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not HAS_CUDA, reason="no CUDA device"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", CUDA])
def device(request):
    return request.param


@pytest.fixture(params=native.instruction_sets())
def instruction_set(request):
    best = native.instruction_set()
    native.use_instruction_set(request.param)
    yield request.param
    native.use_instruction_set(best)


@pytest.fixture(params=[*native.instruction_sets(), CUDA])
def backend(request):
    """The device to use, once for each CPU instruction set and once for CUDA."""
    if request.param == "cuda":
        yield "cuda"
        return
    best = native.instruction_set()
    native.use_instruction_set(request.param)
    yield "cpu"
    native.use_instruction_set(best)


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder of sample files; gives its exit code, output and errors."""
    # Imported here, so that the kernels' tests need only PyTorch.
    import tifffile
    from PIL import Image
    from samples import counts, photo

    from rgbw_isp import simulate, write_raw
    from rgbw_isp.cli import main

    monkeypatch.chdir(tmp_path)
    Image.fromarray((photo() * 255).round().astype("u1")).save("photo.png")
    write_raw("raw.tiff", simulate(photo()))
    tifffile.imwrite("plain.tif", counts())

    def run(line, *more):
        with pytest.raises(SystemExit) as ended:
            main([*line.split(), *more])
        return ended.value.code, *capsys.readouterr()

    return run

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

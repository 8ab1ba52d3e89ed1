"""The paper's optimisation of one tile, a step at a time."""

import math
from pathlib import Path

import torch
from torch import Tensor

from rgbw_isp.base.atomic import make_folder
from rgbw_isp.base.devices import Replayed, in_bfloat16
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.nn.paper import INPUT_CHANNELS, LEVELS, PaperNetwork
from rgbw_isp.nn.weights import read_tensors, write_tensors
from rgbw_isp.ops import mosaic_loss
from rgbw_isp.ops.cfa import CFA
from rgbw_isp.reconstruct.paper.recipe import PaperRecipe

_LEARNING_RATE = 1e-3


class PaperFit:
    def __init__(self, raw: RawImage, recipe: PaperRecipe, device: torch.device) -> None:
        self.recipe = recipe
        self.seed = recipe.seed % 2**32
        self.device = device
        self.step = 0
        self.size = raw.shape
        self.raw = torch.tensor(raw.samples.copy(), device=device)[None, None]
        self.cfa = CFA(raw.indices, raw.responses).to(device)
        self.usable = None if raw.missing is None else torch.tensor(~raw.missing, device=device)
        height, width = (max(math.ceil(side / 2**LEVELS), 2) * 2**LEVELS for side in self.size)
        generator = torch.Generator().manual_seed(self.seed)
        # PyTorch's own initialisation is thrown away, and must not use up the caller's numbers.
        with torch.random.fork_rng(devices=[]):
            self.network = PaperNetwork(self.recipe.width, generator).to(device)
        self.constant = torch.rand(1, height, width, INPUT_CHANNELS, generator=generator).to(device)
        self.noise = torch.empty_like(self.constant)
        self.optimiser = torch.optim.Adam(
            self.network.parameters(), _LEARNING_RATE, fused=True, capturable=device.type == "cuda"
        )
        self.replayed = Replayed(device)

    def image(self, noise: Tensor) -> Tensor:
        with in_bfloat16(self.device):
            rgb = self.network(noise.permute(0, 3, 1, 2))
        return rgb[..., : self.size[0], : self.size[1]]

    def _descend(self, *weights: float) -> Tensor:
        self.optimiser.zero_grad()
        rgb = self.image(self.noise)
        mosaic_loss(rgb, self.raw, self.cfa, weights, site_weights=self.usable).backward()
        self.optimiser.step()
        return rgb.detach()

    def advance(self) -> Tensor:
        """Take a step, and return its image, which the next step may overwrite."""
        # Equation 16. Seeded by the step, so that a resumed run draws the same numbers.
        generator = torch.Generator(self.device).manual_seed(hash((self.seed, self.step)) % 2**32)
        self.noise.normal_(0, self.recipe.jitter, generator=generator).add_(self.constant)
        rgb = self.replayed(self._descend, *self.recipe.weights(self.step, len(self.cfa.responses)))
        self.step += 1
        return rgb

    def save(self, path: Path) -> None:
        moments = self.optimiser.state_dict()["state"]
        tensors = {
            f"adam/{n}/{key}": value for n, state in moments.items() for key, value in state.items()
        }
        make_folder(path.parent)
        write_tensors(path, tensors | self.network.state_dict(), step=self.step)

    def load(self, path: Path) -> None:
        tensors, description = read_tensors(path)
        state, parameters = self.optimiser.state_dict(), list(self.network.parameters())
        for name in [name for name in tensors if name.startswith("adam/")]:
            (_, number, key), value = name.split("/"), tensors.pop(name)
            # Fused Adam needs each moment laid out as its parameter is.
            laid_out = (
                torch.empty_like(parameters[int(number)]).copy_(value) if value.ndim else value
            )
            state["state"].setdefault(int(number), {})[key] = laid_out
        self.optimiser.load_state_dict(state)
        self.network.load_state_dict(tensors)
        self.step = description["step"]

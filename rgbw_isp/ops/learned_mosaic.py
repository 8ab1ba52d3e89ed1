"""A filter array whose layout is learnt."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rgbw_isp.base.errors import InputError
from rgbw_isp.model.layouts import FILTER_LETTERS, Tile, parse_layout, response_table
from rgbw_isp.native.mosaic import MAX_OP_FILTERS
from rgbw_isp.ops.cfa import CFA, Responses
from rgbw_isp.ops.cfa_module import on_batch
from rgbw_isp.ops.linear import mosaic
from rgbw_isp.ops.noise import Levels, LevelsLike, with_levels
from rgbw_isp.ops.patterns import repeat_tile

# How far a starting tile's own filters lead the others, and the spread of a blank start.
_HEAD_START, _BLANK_SPREAD = 1.0, 0.1


class LearnedMosaic(nn.Module):
    """A sensor that learns which filter goes where in a repeated tile.

    It maps (N, B, H, W) to (N, 1, H, W), or (B, H, W) to (1, H, W), and adds `noise` as
    `SensorNoise` does. `tile` is a side, a (height, width), or a tile to start from. `filters` is
    the letters to choose from, or a (K, B) table of responses.

    Each site has a score for each filter, and `shares = softmax(logits / temperature)`. With
    `hard`, a site uses its best filter, and the gradient passes as if it had used the shares.
    Without, it uses that mix of the filters and of their noise, as in "Learning Sensor
    Multiplexing Design through Back-propagation"; then lower `temperature` as training goes on.
    After `eval()`, the choice is always hard.

    >>> sensor = LearnedMosaic("RG/BW", noise="paper")
    >>> sensor(torch.rand(2, 3, 6, 10)).shape, sensor.letters
    (torch.Size([2, 1, 6, 10]), 'RG/BW')
    """

    responses: Tensor
    choices: Tensor
    noise_table: Tensor

    def __init__(
        self,
        tile: int | tuple[int, int] | str = 4,
        filters: str | Responses = "RGBW",
        *,
        noise: LevelsLike = "none",
        white_response: Sequence[float] | None = None,
        hard: bool = True,
        temperature: float = 1.0,
    ) -> None:
        super().__init__()
        self.hard, self.temperature = hard, temperature
        self.lettered = isinstance(filters, str)
        offered = _offered(filters, white_response)
        self.responses = nn.Buffer(offered.responses.detach().clone())
        self.choices = nn.Buffer(offered.indices[0].long())
        self.logits = nn.Parameter(_starting_logits(tile, self.choices.cpu()).to(self.responses))
        levels = Levels.parse(noise, offered).checked()
        if any(level.ndim > 1 for level in levels):
            raise InputError("a learnt mosaic takes one noise level, or one for each filter")
        read, shot = (level.detach().expand(len(self.responses)) for level in levels)
        self.noisy = bool(read.any() or shot.any())
        self.noise_table = nn.Buffer(torch.stack([read, shot.sqrt()], 1))

    def shares(self) -> Tensor:
        """(height, width, choices): how much of each filter each site of the tile uses now."""
        soft = torch.softmax(self.logits / self.temperature, -1)
        if self.training and not self.hard:
            return soft
        places = torch.arange(soft.shape[-1], device=soft.device)
        best = (self.logits.argmax(-1, keepdim=True) == places).to(soft.dtype)
        return best + (soft - soft.detach())

    def _by_site(self, table: Tensor) -> Tensor:
        # Not a matrix product, which autocast would round.
        return (self.shares().flatten(0, 1)[..., None] * table[self.choices]).sum(1)

    def cfa_for(self, image: Tensor) -> CFA:
        """The CFA for a (..., H, W) image. Each site of the tile is a differentiable filter."""
        height, width, _ = self.logits.shape
        sites = torch.arange(height * width, device=self.logits.device).view(height, width)
        indices = repeat_tile(sites.to(torch.uint8), *image.shape[-2:])
        return CFA.unchecked(indices, self._by_site(self.responses))

    @property
    def noise(self) -> Levels:
        """The `(read, shot)` noise of each filter of `cfa_for`, for a `Demosaicer`."""
        read, root = self._by_site(self.noise_table).unbind(1)
        return Levels(read, root**2)

    def forward(self, rgb: Tensor, generator: torch.Generator | None = None) -> Tensor:
        def record(batch: Tensor) -> Tensor:
            cfa = self.cfa_for(batch)
            raw = mosaic(batch, cfa)
            return with_levels(raw, cfa.indices, self.noise, generator) if self.noisy else raw

        return on_batch(record, rgb)

    def harden(self, height: int | None = None, width: int | None = None) -> CFA:
        """The tiled CFA of each site's best filter. By default it is one tile large."""
        block = self.choices[self.logits.argmax(-1)]
        size = len(block) if height is None else height, block.shape[1] if width is None else width
        return CFA.tiled(block, *size, responses=self.responses.clone(), device=block.device)

    @property
    def letters(self) -> str:
        """The hardened tile as `--cfa` takes it, such as "RG/BW"."""
        if not self.lettered:
            raise InputError("a table of responses has no letters: use harden()")
        block = self.harden().indices.cpu().numpy()
        # `--cfa` knows a tile by its slash, so a single row is written twice.
        return Tile.from_indices(block.repeat(2, 0) if len(block) == 1 else block).letters

    def extra_repr(self) -> str:
        return f"tile={tuple(self.logits.shape[:2])}, filters={len(self.choices)}, hard={self.hard}"


def _offered(filters: str | Responses, white_response: Sequence[float] | None) -> CFA:
    """A CFA of one row, with each filter that may be chosen."""
    if not isinstance(filters, str):
        return CFA([list(range(len(filters)))], filters, white_response=white_response)
    if not filters or set(filters.upper()) - set(FILTER_LETTERS):
        raise InputError(f"the filters are letters from {FILTER_LETTERS}, not {filters!r}")
    indices = sorted(map(FILTER_LETTERS.index, set(filters.upper())))
    return CFA([indices], response_table(indices[-1] + 1, white_response))


def _starting_logits(tile: int | tuple[int, int] | str, choices: Tensor) -> Tensor:
    if isinstance(tile, str):
        if not isinstance(start := parse_layout(tile), Tile):
            raise InputError(f"{tile!r} is not a tile")
        own = torch.from_numpy(start.block)[..., None] == choices
        if not own.any(-1).all():
            raise InputError(f"the tile {start.letters} has a filter that is not among the choices")
        height, width = own.shape[:2]
    else:
        height, width = (tile, tile) if isinstance(tile, int) else tile
    if min(height, width) < 1 or height * width > MAX_OP_FILTERS:
        raise InputError(f"a tile has 1 to {MAX_OP_FILTERS} sites, not {height} x {width}")
    if isinstance(tile, str):
        return _HEAD_START * own
    return _BLANK_SPREAD * torch.randn(height, width, len(choices))

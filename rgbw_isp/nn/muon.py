"""The optimiser for training and for the per-frame fit, and the one loop that runs it.

The method is that of Jordan and others, "Muon: An optimizer for hidden layers in neural networks".
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn

from rgbw_isp.base.devices import Replayed

_MOMENTUM = 0.9


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of a batch of wide matrices near 1 by Newton-Schulz steps.

    The steps run on the small Gram matrix, so the wide one is multiplied only twice.
    """
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-20)
    gram = matrices @ matrices.mT
    identity = torch.eye(gram.shape[1], device=gram.device)
    product = None
    for remaining in reversed(range(5)):
        factor = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315) + 3.4445 * identity
        product = factor if product is None else factor @ product
        if remaining:
            gram = factor @ gram @ factor
    assert product is not None
    return product @ matrices


class Muon:
    """Orthogonalised momentum for the hidden weight matrices, and Adam for the rest.

    `torch.optim.Muon` takes no convolution weights and works in bfloat16, which is very slow on
    most CPUs; and importing `torch.optim`'s compiler hooks would add a second to every command.
    """

    def __init__(self, network: nn.Module, weight_decay: float = 0.0) -> None:
        self.weight_decay, self.steps = weight_decay, 0
        self.parameters = [each for each in network.parameters() if each.requires_grad]
        self.momenta = [torch.zeros_like(parameter) for parameter in self.parameters]
        # As tensors, so that a captured CUDA graph sees them change.
        self.rate, self.adam_rate = (self.parameters[0].new_zeros(()) for _ in range(2))
        self.squares: dict[int, Tensor] = {}
        self.same_shape: dict[torch.Size, list[int]] = defaultdict(list)
        for number, parameter in enumerate(self.parameters):
            # Output layers have few rows, which should not be forced to move equally.
            if parameter.ndim > 1 and len(parameter) >= (16 if parameter.ndim == 4 else 32):
                self.same_shape[parameter.shape].append(number)
            else:
                self.squares[number] = torch.zeros_like(parameter)

    def descend(
        self,
        loss: Callable[[], Tensor],
        rate: Callable[[int], float],
        steps: int,
        replay: bool = False,
    ) -> Iterator[int]:
        """Go on until `steps` are done, and give the count after each. Steps count from 1.

        `replay` runs the steps as one CUDA graph, for a loss that reads only from fixed buffers.
        """
        run = Replayed(self.rate.device) if replay else operator.call
        while self.steps < steps:
            self._begin_step(rate(self.steps + 1))
            run(lambda: self._update(list(torch.autograd.grad(loss(), self.parameters))))
            yield self.steps

    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        """One step, from a gradient for each of `parameters`. The gradients are overwritten."""
        self._begin_step(rate)
        self._update(list(gradients))

    def _begin_step(self, rate: float) -> None:
        self.steps += 1
        correction = (1 - 0.99**self.steps) ** 0.5 / (1 - _MOMENTUM**self.steps)
        self.rate.fill_(rate)
        self.adam_rate.fill_(0.15 * rate * correction)

    @torch.no_grad()
    def _update(self, gradients: list[Tensor]) -> Tensor:
        """Returns the gradients' norm."""
        norm = torch.stack(torch._foreach_norm(gradients)).norm()
        torch._foreach_div_(gradients, norm.clamp(min=1))
        torch._foreach_lerp_(self.momenta, gradients, 1 - _MOMENTUM)
        self._adam(gradients)
        self._orthogonalised(gradients)
        return norm

    def _adam(self, gradients: Sequence[Tensor]) -> None:
        parameters, momenta, latest = (
            [tensors[number] for number in self.squares]
            for tensors in (self.parameters, self.momenta, gradients)
        )
        squares = list(self.squares.values())
        torch._foreach_lerp_(squares, torch._foreach_mul(latest, latest), 0.01)
        spreads = torch._foreach_add(torch._foreach_sqrt(squares), 1e-10)
        torch._foreach_addcdiv_(parameters, torch._foreach_mul(momenta, -self.adam_rate), spreads)

    def _orthogonalised(self, gradients: Sequence[Tensor]) -> None:
        for numbers in self.same_shape.values():
            parameters, momenta, latest = (
                [tensors[number].movedim(1, -1) for number in numbers]
                for tensors in (self.parameters, self.momenta, gradients)
            )
            ahead = torch.stack(latest).lerp(torch.stack(momenta), _MOMENTUM)
            matrices = ahead.flatten(2)
            aspect = matrices.shape[1] / matrices.shape[2]
            updates = _orthogonalise(matrices.mT).mT if aspect > 1 else _orthogonalise(matrices)
            updates = updates.reshape(ahead.shape) * (self.rate * max(1, aspect) ** 0.5)
            torch._foreach_mul_(parameters, 1 - self.rate * self.weight_decay)
            torch._foreach_sub_(parameters, updates.unbind())

    def state(self) -> dict[str, Tensor]:
        """The live tensors, by name. With `steps`, they are all that a checkpoint needs."""
        momenta = {f"momentum.{number}": value for number, value in enumerate(self.momenta)}
        return momenta | {f"square.{number}": value for number, value in self.squares.items()}

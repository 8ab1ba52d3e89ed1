"""Registration of the kernels as `torch.ops.rgbw_isp.*`."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.overrides import has_torch_function

# `define` and `impl`, because `custom_op` imports torch._dynamo, which takes a second.
_LIBRARY = torch.library.Library("rgbw_isp", "DEF")
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def define_op(
    schema: str, launcher: Callable[..., Any], rules: Any = None, joins: bool = False
) -> Any:
    """Register a launcher, its fake form and, from an autograd Function, its derivative.

    `joins` says that the op takes an image, indices and a table, and treats each sample alone.
    """
    name = _LIBRARY.define(schema)
    for backend in ("CPU", "CUDA"):
        _LIBRARY.impl(name, launcher, backend)
    op = getattr(torch.ops.rgbw_isp, name).default
    torch.library.register_fake(op, functools.partial(launcher, fake=True), lib=_LIBRARY)
    if rules:
        torch.library.register_autograd(
            op, rules.backward, setup_context=rules.setup_context, lib=_LIBRARY
        )
    torch.library.register_vmap(op, functools.partial(map_by_sample, op, joins), lib=_LIBRARY)
    return op


def map_by_sample(
    op: Any, joins: bool, info: Any, dims: tuple[Any, ...], *args: Any
) -> tuple[Tensor, int]:
    """The vmap rule. Mapped images join the batch; a mapped table or a sum needs a call each."""
    size = info.batch_size
    args = tuple(
        a.movedim(d, 0) if isinstance(d, int) else a for a, d in zip(args, dims, strict=True)
    )
    mapped = [isinstance(dim, int) for dim in dims]
    if joins and not mapped[2]:
        image, indices, *rest = args
        image = image if mapped[0] else image.expand(size, *image.shape)
        batch = image.shape[1]
        if mapped[1] and indices.ndim == 3:
            indices = indices[:, None]
        if indices.ndim > 2:
            indices = indices.expand(size, batch, *indices.shape[-2:]).flatten(0, 1)
        return op(image.flatten(0, 1), indices, *rest).unflatten(0, (size, batch)), 0
    calls = ([a[i] if m else a for a, m in zip(args, mapped, strict=True)] for i in range(size))
    return torch.stack([op(*call) for call in calls]), 0


def is_exporting() -> bool:
    """Whether a program is being recorded to run elsewhere, and so must use PyTorch's ops alone."""
    return torch.compiler.is_exporting() or torch.jit.is_tracing()


# In PyTorch 2.11, torch.compile answers True for `torch.compiler.is_exporting` without calling it.
# This is what `assume_constant_result` sets, without its import of torch._dynamo.
is_exporting._dynamo_marked_constant = True  # type: ignore[attr-defined]


def has_plain_memory(*tensors: Tensor | None) -> bool:
    """Whether a launcher may read these tensors itself, without the dispatcher.

    Compilers, tracers, subclasses and modes need to see the op. Meta, zero and batched tensors have
    no memory, and a negated view holds other values.
    """
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or has_torch_function(tensors):
        return False
    try:
        for tensor in tensors:
            if tensor is not None and (
                type(tensor) not in _PLAIN_TYPES or not tensor.data_ptr() or tensor.is_neg()
            ):
                return False
    except RuntimeError:  # the only public sign of a tensor that has no storage
        return False
    return type(torch.empty(0)) is Tensor  # under a fake mode, the outputs would have no memory


def are_constants(*tensors: Tensor) -> bool:
    """Whether these tensors have plain memory, and carry no tangent of forward mode."""
    return has_plain_memory(*tensors) and all(unpack_dual(t).tangent is None for t in tensors)


def try_shortcut(function: Any, tensors: int, *args: Any) -> Tensor | None:
    """Apply a Function that calls its launcher directly, or return None where that cannot be done.

    The first `tensors` arguments are tensors. Going round the dispatcher saves a fifth to a half of
    a call on a small image, as `benchmarks/op.py --registered` shows.
    """
    if not has_plain_memory(*args[:tensors]):
        return None
    try:
        return function.apply(*args)
    except RuntimeError:
        # torch.func and forward mode refuse such a Function. A real error recurs on the long way.
        return None

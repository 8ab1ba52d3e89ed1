"""Registration of the kernels as `torch.ops.rgbw_isp.*`."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# `define` and `impl`, because `custom_op` imports torch._dynamo, which takes a second.
_LIBRARY = torch.library.Library("rgbw_isp", "DEF")
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def define_op(schema: str, launcher: Callable[..., Any], rules: Any = None) -> Any:
    """Register a launcher, its fake form and, from an autograd Function, its derivative."""
    name = _LIBRARY.define(schema)
    for backend in ("CPU", "CUDA"):
        _LIBRARY.impl(name, launcher, backend)
    op = getattr(torch.ops.rgbw_isp, name).default
    torch.library.register_fake(op, functools.partial(launcher, fake=True), lib=_LIBRARY)
    if rules:
        torch.library.register_autograd(
            op, rules.backward, setup_context=rules.setup_context, lib=_LIBRARY
        )
    torch.library.register_vmap(op, functools.partial(map_by_sample, op), lib=_LIBRARY)
    return op


def map_by_sample(op: Any, info: Any, dims: tuple[Any, ...], *args: Any) -> tuple[Tensor, int]:
    """The vmap rule. Mapped images join the batch; a mapped table or a sum needs a call each."""
    size = info.batch_size
    args = tuple(
        a.movedim(d, 0) if isinstance(d, int) else a for a, d in zip(args, dims, strict=True)
    )
    mapped = [isinstance(dim, int) for dim in dims]
    if (
        op in (torch.ops.rgbw_isp.mosaic.default, torch.ops.rgbw_isp.mosaic_adjoint.default)
        and not mapped[2]
    ):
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


def under_transform() -> bool:
    """Whether torch.func or forward-mode differentiation is at work."""
    return (
        torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0
    )


def has_plain_memory(tensor: Tensor | None) -> bool:
    """Meta, zero and batched tensors have no memory; a negated view has other values in it."""
    return tensor is None or (
        type(tensor) in _PLAIN_TYPES
        and torch._C._has_storage(tensor)
        and tensor.data_ptr() != 0
        and not tensor.is_neg()
    )


def is_plain_eager(*tensors: Tensor | None) -> bool:
    """Whether nothing traces, transforms or intercepts, so a launcher may skip the dispatcher."""
    return not (
        torch.compiler.is_compiling()
        or under_transform()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_tracing()
    ) and all(map(has_plain_memory, tensors))


def eager_apply(function: type[torch.autograd.Function]) -> Callable[..., Tensor]:
    """`function.apply` without its Python preamble, which only serves torch.func."""
    return super(torch.autograd.Function, function).apply  # type: ignore[misc]

"""Tells when a tensor goes, and still lets PyTorch swap it for another.

`torch.utils.swap_tensors` refuses a tensor that has a weak reference. `Module.to` and
`load_state_dict` may call it, so it is wrapped to end ours first.
"""

import functools
import weakref

import torch
from torch import Tensor

_swap_tensors = torch.utils.swap_tensors


class Farewell(weakref.ref[Tensor]):
    """Its callback is also called before a swap, and must then drop it."""

    __slots__ = ()


def _end_farewells(tensor: Tensor) -> None:
    for reference in weakref.getweakrefs(tensor):
        if isinstance(reference, Farewell):
            reference.__callback__(reference)


@functools.wraps(_swap_tensors)
def swap_tensors(t1: Tensor, t2: Tensor) -> None:
    _end_farewells(t1)
    _end_farewells(t2)
    _swap_tensors(t1, t2)


torch.utils.swap_tensors = swap_tensors

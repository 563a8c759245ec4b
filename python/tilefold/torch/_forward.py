"""Pickles in format 1 name this module and `_packing`."""

from typing import Any

from .inference._forward import Forward, algorithm_for, state_of


class FastForward(Forward):
    def __init__(self, module: None, budget: None) -> None:
        """Both come with the state."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__class__ = Forward  # type: ignore[assignment]
        algorithm = algorithm_for(state["_budget"]._bytes_per_share)
        self.__setstate__(state_of(state["_module"], algorithm))

"""torch.compile(model, backend="tilefold"). PyTorch finds it by the package's entry point."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from .. import _options
from ._host import is_observed
from .capture._amendments import (
    fix_settings,
    guard_containers,
    guard_hooks,
    guard_keys,
    past_traced_modes,
)
from .capture._graph import Unfit
from .capture._translation import records_gradients, translate
from .inference._forward import algorithm_for
from .inference._network import Refusal
from .inference._program import Outdated, Program, log, with_stand_ins
from .training._provisional import settling


def backend(
    module: fx.GraphModule, examples: Sequence[Any], options: dict[str, Any] | None = None
) -> Callable[..., Any]:
    options = dict(options or {})
    limit = _options.max_packed_bytes(options.pop("max_packed_bytes", None), "compile")
    if options:
        raise ValueError(f"compile: the only option is 'max_packed_bytes', but got {list(options)}")
    guard_hooks()
    guard_containers()
    guard_keys()
    fix_settings(module.graph)
    return past_traced_modes(_accelerated(module, examples, limit))


def _accelerated(
    module: fx.GraphModule, examples: Sequence[Any], limit: int | None
) -> Callable[..., Any]:
    graph, _ = translate(module, examples)
    unpacked, plain = settling(with_stand_ins(graph)), graph.compile()
    # Dynamo guards both, and compiles again if they change.
    if records_gradients(module) or torch.is_autocast_enabled("cpu"):
        return unpacked
    try:
        program = Program(graph, algorithm_for(limit))
    except Unfit as reason:
        log.info("A graph runs layer by layer, since %s", reason)
        return unpacked

    def run(*inputs: Any) -> Any:
        if is_observed():
            return plain(*inputs)
        try:
            return program.run(inputs)
        except Outdated:
            return unpacked(*inputs)
        except Refusal as reason:
            if program.writes_inputs:  # It may have done so already.
                raise ValueError(f"compile: {reason}") from None
            log.info("PyTorch runs a call, since %s", reason)
        return plain(*inputs)

    return run

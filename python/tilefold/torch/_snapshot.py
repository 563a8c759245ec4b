"""Notices that a module is no longer what was traced and packed."""

from torch import Tensor, nn

from .._native import Watch, dicts_hold
from ._host import is_dense


class Snapshot:
    """Of the attributes, hooks and tensors of a module and all its submodules."""

    def __init__(self, root: nn.Module) -> None:
        self._dicts = []
        for module in root.modules():
            self._dicts += [vars(module), module._parameters, module._buffers, module._modules]
            if module is not root:  # The root's hooks run outside its forward.
                self._dicts += [module._forward_pre_hooks, module._forward_hooks]
        # An OrderedDict may have another order than the dict that it is.
        self._contents = [item for table in self._dicts for item in (table, *dict.values(table))]
        self.tensors = [t for t in self._contents if isinstance(t, Tensor) and is_dense(t)]
        self._watch = Watch(self.tensors)

    def is_current(self) -> bool:
        return dicts_hold(self._dicts, self._contents) and self._watch.matches(self.tensors)

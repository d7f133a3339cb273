"""What torch dispatches, counted on any device."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class Operations(TorchDispatchMode):
    """The names of the operations that are no views, and how many numbers they return in all."""

    def __init__(self):
        super().__init__()
        self.names, self.elements = [], 0

    def __torch_dispatch__(self, operation, types, arguments, options=None):
        result = operation(*arguments, **options or {})
        if not operation.is_view and operation.namespace == "aten":
            self.names.append(operation.overloadpacket.__name__)
            self.elements += result.numel() if isinstance(result, torch.Tensor) else 0
        return result

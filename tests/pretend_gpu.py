"""A pretend GPU, which holds tensors to CUDA's rules on a machine that has none."""

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
META, CPU = torch.device("meta"), torch.device("cpu")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


class Remote(torch.Tensor):
    """A meta tensor that keeps real values out of sight, so that a loss can still be read and a line search run."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, hidden):
        layout = {"strides": hidden.stride(), "storage_offset": hidden.storage_offset(), "dtype": hidden.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, hidden.shape, device=META, **layout)
        tensor.hidden = hidden
        return tensor

    def __deepcopy__(self, memo):
        twin = Remote(self.hidden.clone())
        return nn.Parameter(twin, self.requires_grad) if isinstance(self, nn.Parameter) else twin

    def tolist(self):
        return self.hidden.tolist()

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return run_remotely(operator, args, kwargs or {})


def run_remotely(operator, args, kwargs):
    """CUDA's rules: only a copy crosses devices, though a CPU scalar or a CPU index may meet a remote tensor."""
    operands = args[:1] + args[2:] if operator in (aten.index.Tensor, aten.index_put_.default) else args
    tensors = [each for each in tree_leaves((operands, kwargs)) if isinstance(each, torch.Tensor)]
    remote, target = any(isinstance(each, Remote) for each in tree_leaves((args, kwargs))), kwargs.get("device")
    if not remote and target != META:
        return operator(*args, **kwargs)
    copies = operator in (aten.copy_.default, aten._to_copy.default)
    if remote and not copies and any(each.ndim and not isinstance(each, Remote) for each in tensors):
        raise RuntimeError(f"{operator} got tensors from two devices")
    plain_args, plain_kwargs = tree_map_only(Remote, lambda each: each.hidden, (args, kwargs))
    result = operator(*plain_args, **plain_kwargs | ({"device": CPU} if target else {}))
    if target == CPU or (operator is aten.copy_.default and not isinstance(args[0], Remote)):
        return result
    return return_and_correct_aliasing(operator, args, kwargs, tree_map_only(torch.Tensor, Remote, result))


class PretendGPU(TorchDispatchMode):
    crossings = 0
    """How often a value has gone to the GPU, or been read from it."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = run_remotely(operator, args, kwargs or {})
        if operator in (aten._to_copy.default, aten._local_scalar_dense.default):
            self.crossings += isinstance(args[0], Remote) != isinstance(result, Remote)
        return result

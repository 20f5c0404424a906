"""A stand-in for a GPU. It computes on the CPU, but tracks which tensors would be on `cuda:0`,
and as CUDA does, refuses to mix them with others or to make numpy arrays of them. Its
memory-efficient attention rounds as torch's does (mem_eff_attention/gemm_kernel_utils.h).
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

GPU = "cuda:0"


def is_on_gpu(value):
    return getattr(value, "on_standin_gpu", False)


def kind_named(value):
    """The kind of device that an argument names, if it names one."""
    is_name = isinstance(value, str | torch.device) and str(value) in ("cpu", "cuda", GPU)
    return torch.device(value).type if is_name else None


def tensors_in(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def marked(result, on_gpu):
    for tensor in tensors_in(result):
        if is_on_gpu(tensor) != on_gpu:  # a needless mark would be saved with the tensor
            tensor.on_standin_gpu = on_gpu
    return result


def check_allowed(name, inputs):
    """Of `inputs`, at least one is on the GPU."""
    if name in ("numpy", "__array__"):
        raise TypeError(f"can't convert {GPU} device type tensor to numpy")
    is_indexing = name in ("__getitem__", "__setitem__") and is_on_gpu(inputs[0])
    may_mix = is_indexing or name in ("copy_", "_has_compatible_shallow_copy_type")
    # Scalars may be anywhere, and fairseq passes an empty tensor for a weight that it lacks.
    if not may_mix and any(t.ndim and t.numel() and not is_on_gpu(t) for t in inputs):
        raise RuntimeError(f"Expected all tensors to be on the same device in {name}")


def as_two_tf32(tensor):
    """What 3xTF32 keeps of a float32: one TF32 number, and another for the remainder."""

    def tf32(values):
        return (values.view(torch.int32) & -(1 << 13)).view(torch.float32)

    return tf32(tensor) + tf32(tensor - tf32(tensor)) if tensor.dtype == torch.float32 else tensor


class StandInGpu(TorchFunctionMode):
    def __init__(self, fault=0):
        """Every `linear` on this GPU is off by `fault` of its value."""
        super().__init__()
        self.fault = fault

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, kwargs or {}
        inputs = tensors_in((args, kwargs))
        on_gpu = any(map(is_on_gpu, inputs))
        if name in ("_parse_to", "device"):
            return func(*args, **kwargs)
        if func == torch.Tensor.device.__get__ and on_gpu:
            return torch.device(GPU)

        named = [kind for value in (*args, *kwargs.values()) if (kind := kind_named(value))]
        if name == "cpu" or named:
            on_gpu = named == ["cuda"]
        elif name in ("to", "type_as") and len(inputs) == 2:
            on_gpu = is_on_gpu(inputs[1])
        elif func == torch.Tensor.data.__set__:
            inputs[0].on_standin_gpu = is_on_gpu(inputs[1])
        elif on_gpu:
            check_allowed(name, inputs)

        if named:
            args, kwargs = tree_map(lambda v: "cpu" if kind_named(v) else v, (args, kwargs))
        result = self._kernel(func, args, kwargs) if on_gpu else func(*args, **kwargs)
        if name in ("to", "cpu", "type_as", "as_tensor") and is_on_gpu(result) != on_gpu:
            result = result.clone()
        return marked(result, on_gpu)

    def _kernel(self, func, args, kwargs):
        is_attention = func.__name__ == "scaled_dot_product_attention"
        if is_attention and torch.backends.cuda.mem_efficient_sdp_enabled():
            args = (*map(as_two_tf32, args[:3]), *args[3:])
        result = func(*args, **kwargs)
        return result * (1 + self.fault) if self.fault and func.__name__ == "linear" else result

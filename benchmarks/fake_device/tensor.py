"""The device's tensors, which check and count each operator, and then run it on the CPU."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.fake_device.counts import record

DEVICE_TYPE = "fake"

# The host reads the result of these, or the result's shape depends on values.
_WAITING = {"_local_scalar_dense", "equal", "nonzero", "masked_select", "bincount"}
_WAITING |= {"_unique", "_unique2", "unique_consecutive", "unique_dim"}
# These launch nothing, although torch does not mark them as views.
_FREE = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "resize_"}
_FREE |= {"_unsafe_view", "unsafe_split", "squeeze_", "unsqueeze_", "t_", "transpose_"}
_FREE |= {"_local_scalar_dense"}
_FREE |= {"_has_compatible_shallow_copy_type"}  # a question that the stand-in itself asks
_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}


class Generator(torch.Generator):
    """A CPU's generator that remembers whether it was made for `device`."""

    on_device: set[int] = set()  # noqa: RUF012
    """The addresses of those that were. An operator gets another Python object for the same one."""

    def __new__(cls, device: str | torch.device = "cpu") -> "Generator":
        generator = super().__new__(cls)
        if torch.device(device).type == DEVICE_TYPE:
            cls.on_device.add(generator._cdata)
        else:
            cls.on_device.discard(generator._cdata)
        return generator


class DeviceTensor(Tensor):
    """A tensor on the stand-in device. Its `on_host` is the CPU tensor that has its values."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, on_host: Tensor) -> "DeviceTensor":
        layout = on_host.shape, on_host.stride(), on_host.storage_offset()
        device = torch.device(DEVICE_TYPE, 0)
        tensor = cls._make_wrapper_subclass(cls, *layout, dtype=on_host.dtype, device=device)
        tensor.on_host = on_host
        return tensor

    def __repr__(self) -> str:
        return f"DeviceTensor({self.on_host})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.detach().cpu().__reduce_ex__(protocol)

    def tolist(self) -> Any:
        """The values, after a wait."""
        return self.detach().cpu().tolist()

    def numpy(self, *, force: bool = False) -> np.ndarray:
        """As on CUDA, an error without `force`."""
        if not force:
            raise TypeError("can't convert fake:0 device type tensor to numpy. Use Tensor.cpu().")
        return self.detach().cpu().numpy()

    @classmethod
    def __torch_dispatch__(cls, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = op.overloadpacket.__name__
        kwargs = dict(kwargs or {})
        arguments = _flattened([*args, *kwargs.values()])
        tensors = [argument for argument in arguments if isinstance(argument, Tensor)]
        leaves_device = "device" in kwargs and kwargs["device"].type != DEVICE_TYPE
        _check_devices(name, args, arguments)
        if _waits(op, args, kwargs, leaves_device):
            record("wait", name)
        if not (op.is_view or name in _FREE):
            record("launch", _launch_name(name, tensors))

        if "device" in kwargs:
            kwargs["device"] = "cpu"
        run = _CUDA_ONLY.get(name, op)
        result = run(*on_host(args), **{key: on_host(value) for key, value in kwargs.items()})
        given = {id(on_host(tensor)): tensor for tensor in tensors}

        def on_device(values: Tensor) -> Tensor:
            tensor = given.get(id(values))
            if tensor is None:
                return values if leaves_device else DeviceTensor(values)
            if (tensor.shape, tensor.stride()) != (values.shape, values.stride()):
                tensor.data = DeviceTensor(values)  # it was resized in place
            return tensor

        return map_tensors(on_device, result)


def map_tensors(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    """Apply `function` to `value` if it is a tensor, or to those in its lists and tuples."""
    if isinstance(value, Tensor):
        return function(value)
    if type(value) in (list, tuple):
        return type(value)(map_tensors(function, part) for part in value)
    return value


def on_host(value: Any) -> Any:
    """`value`, with CPU tensors that share the memory of the device's. Nothing is counted."""
    return map_tensors(lambda tensor: getattr(tensor, "on_host", tensor), value)


def _flattened(arguments: list[Any]) -> list[Any]:
    lists = [value if isinstance(value, list | tuple) else [value] for value in arguments]
    return [value for values in lists for value in values]


def _is_host_tensor(value: Any) -> bool:
    return isinstance(value, Tensor) and not isinstance(value, DeviceTensor)


def _check_devices(name: str, args: Any, arguments: list[Any]) -> None:
    """Refuse what CUDA does. It takes the host's scalars and indices, and copies either way."""
    for argument in arguments:
        if isinstance(argument, torch._C.Generator) and argument._cdata not in Generator.on_device:
            raise RuntimeError(f"Expected a 'fake' device type for generator in {name}")
    if name == "copy_":
        return
    if name in _INDEXING and isinstance(args[0], DeviceTensor):
        arguments = args[2:3]  # the values that are written, if any
    writes_to_host = name.endswith("_") and _is_host_tensor(args[0])
    if writes_to_host or any(_is_host_tensor(value) and value.ndim for value in arguments):
        raise RuntimeError(f"Expected all tensors to be on the same device in {name}")


def _waits(op: Any, args: Any, kwargs: dict[str, Any], leaves_device: bool) -> bool:
    name = op.overloadpacket.__name__
    if name == "copy_" or leaves_device:
        crosses = leaves_device or any(map(_is_host_tensor, args))
        is_non_blocking = kwargs.get("non_blocking") or any(args[2:])
        return crosses and not is_non_blocking
    if name in _INDEXING and isinstance(args[0], DeviceTensor):
        indices = [index for index in args[1] if index is not None]
        return any(index.dtype == torch.bool or index.is_cpu for index in indices)
    if op is torch.ops.aten.repeat_interleave.Tensor:
        return "output_size" not in kwargs
    return name in _WAITING


def _launch_name(name: str, tensors: list[Tensor]) -> str:
    """The operator's name, or that of the slow path that it would take on CUDA."""
    is_float32_product = name in _PRODUCTS and tensors[0].dtype == torch.float32
    if is_float32_product and torch.backends.cuda.matmul.fp32_precision != "tf32":
        return "product without TF32"
    is_upload = name == "copy_" and _is_host_tensor(tensors[1]) and tensors[1].ndim
    if is_upload and not getattr(tensors[1], "is_page_locked", False):
        return "upload without pinning"
    return name


def pinned(tensor: Tensor, *_: Any) -> Tensor:
    """A copy of a CPU `tensor` that passes for one in page-locked memory."""
    if not tensor.is_cpu:
        raise RuntimeError("cannot pin a tensor of the device: only CPU tensors can be pinned")
    copy = tensor.clone()
    copy.is_page_locked = True
    return copy


def _gru_cell(
    input_gates: Tensor, state_gates: Tensor, state: Tensor, input_bias: Tensor, state_bias: Tensor
) -> tuple[Tensor, Tensor]:
    """The new state, and what the backward pass needs."""
    input_reset, input_update, input_new = (input_gates + input_bias).chunk(3, 1)
    state_reset, state_update, state_new = (state_gates + state_bias).chunk(3, 1)
    reset = (input_reset + state_reset).sigmoid()
    update = (input_update + state_update).sigmoid()
    new = (input_new + reset * state_new).tanh()
    return new + update * (state - new), torch.cat([reset, update, new, state, state_new], 1)


def _gru_cell_backward(gradient: Tensor, saved: Tensor, _: bool) -> tuple[Tensor, ...]:
    """The gradient of each argument of `_gru_cell`."""
    reset, update, new, state, state_new = saved.chunk(5, 1)
    grad_update = gradient * (state - new) * update * (1 - update)
    grad_new = gradient * (1 - update) * (1 - new * new)
    grad_reset = grad_new * state_new * reset * (1 - reset)
    grad_input = torch.cat([grad_reset, grad_update, grad_new], 1)
    grad_state = torch.cat([grad_reset, grad_update, grad_new * reset], 1)
    return grad_input, grad_state, gradient * update, grad_input.sum(0), grad_state.sum(0)


# Operators that torch chooses off the CPU, and has no CPU kernel for.
_CUDA_ONLY = {
    "_thnn_fused_gru_cell": _gru_cell,
    "_thnn_fused_gru_cell_backward": _gru_cell_backward,
}

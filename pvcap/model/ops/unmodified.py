"""Checks that a user has not hooked or swapped a module's layers.

A fused kernel replaces several layers without calling them, so it would skip a hook and ignore a
swapped layer. It may stand in only for modules that are unmodified.
"""

from torch import nn
from torch.nn.modules import module as torch_module


def is_hooked(*modules: nn.Module) -> bool:
    """Return whether calling any of the modules would run a forward hook.

    Global hooks count, and so does a `forward` that has been replaced on an instance.

    Args:
        *modules: The modules to check, each with all of its submodules.
    """
    if torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks:
        return True
    layers = (layer for module in modules for layer in module.modules())
    return any(
        layer._forward_hooks or layer._forward_pre_hooks or "forward" in vars(layer)
        for layer in layers
    )


def structure(module: nn.Module) -> list[tuple[str, type, str]]:
    """Describe a module's layers, so that a later comparison shows whether one was swapped.

    Args:
        module: The module to describe.

    Returns:
        The name, class and `extra_repr()` of the module and of each submodule.
    """
    return [(name, type(layer), layer.extra_repr()) for name, layer in module.named_modules()]

"""Whether modules are as we built them. Fused kernels stand in only for those."""

from torch import nn
from torch.nn.modules import module as torch_module


def is_hooked(*modules: nn.Module) -> bool:
    """Whether a forward hook would fire on any of them, or on their parts."""
    if torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks:
        return True
    parts = (part for module in modules for part in module.modules())
    return any(p._forward_hooks or p._forward_pre_hooks or "forward" in vars(p) for p in parts)


def structure(module: nn.Module) -> list[tuple[str, type, str]]:
    """It changes when one of its parts is swapped for another kind."""
    return [(name, type(part), part.extra_repr()) for name, part in module.named_modules()]

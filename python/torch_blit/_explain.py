"""What a call would do, from the very code that would do it."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import BaseTorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from torch_blit._ops.wrappers import is_foreign_wrapper

_STEPS_SHOWN = 24


@dataclass(frozen=True)
class Explanation:
    """What `explain` returns. It prints as a table."""

    route: str
    """Such as "gpu", "dma" or "ring". Several are joined by " + ", and no work is "none"."""
    shape: tuple[int, ...]
    """The first kernel's axes after sorting and merging, outermost first."""
    kernel: str
    """Such as "dense", "rows" or "tile", joined in the same way."""
    launches: int
    """Kernels on a GPU."""
    transfers: int
    """Copies by the driver."""
    waits: bool
    """Whether the host waits for a GPU."""
    gpu_scratch_bytes: int
    pinned_scratch_bytes: int
    pageable_scratch_bytes: int
    steps: tuple[str, ...]

    @property
    def scratch_bytes(self) -> int:
        return self.gpu_scratch_bytes + self.pinned_scratch_bytes + self.pageable_scratch_bytes

    def __str__(self) -> str:
        lines = [
            f"route      {self.route}{', and the host waits' if self.waits else ''}",
            f"kernel     {self.kernel}",
            f"shape      {' x '.join(map(str, self.shape)) or 'none'}",
            f"launches   {self.launches}",
            f"transfers  {self.transfers}",
            f"scratch    {self.gpu_scratch_bytes} bytes on the GPU, {self.pinned_scratch_bytes} "
            f"pinned, {self.pageable_scratch_bytes} pageable",
            "steps",
            *(f"  {step}" for step in self.steps[:_STEPS_SHOWN]),
        ]
        if len(self.steps) > _STEPS_SHOWN:
            lines.append(f"  and {len(self.steps) - _STEPS_SHOWN} more")
        return "\n".join(lines)


def _is_operator(op: object) -> bool:
    if (getattr(op, "__module__", None) or "").startswith("torch_blit._ops."):
        return True
    name = getattr(getattr(op, "overloadpacket", op), "_qualified_op_name", "")
    return name.startswith("blit::") and not name.startswith("blit::_")


def explain(op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """What `op(*args, **kwargs)` would do, without doing it. Bad arguments raise as usual."""
    # Anything else would really run, and around operators that do nothing.
    if not _is_operator(op):
        raise RuntimeError(
            "blit.explain: op must be one of blit's operators, such as copy_, to_copy, convert_ or "
            f"foreach_copy_, but is {getattr(op, '__name__', op)!r}. For a helper such as to or "
            "start_copy, explain foreach_copy_ on the same tensors"
        )
    args, kwargs = tree_map_only(Iterator, list, (args, kwargs))
    if any(map(is_foreign_wrapper, tree_leaves((args, kwargs)))):
        raise RuntimeError(
            "blit.explain: an argument is a wrapper subclass, such as a DTensor, whose own code "
            "would really run. Pass the plain tensors inside it"
        )
    # The mode keeps the list functions off their short way, which bumps versions by itself.
    with torch.no_grad(), BaseTorchFunctionMode():
        torch.ops.blit._begin_explaining()
        try:
            op(*args, **kwargs)
        finally:
            facts = json.loads(torch.ops.blit._end_explaining())
    return Explanation(
        route=" + ".join(facts.pop("routes")) or "none",
        kernel=" + ".join(facts.pop("kernels")) or "none",
        shape=tuple(facts.pop("shape")),
        steps=tuple(facts.pop("steps")),
        **facts,
    )

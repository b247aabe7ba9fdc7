"""The TorchScript model in fixtures/, which holds later releases to the first one's schemas.

In test/, `python -m support.saved_model PATH` writes one. Add one for a new operator, and keep the
old.
"""

import io
import sys
import zipfile

import torch
from torch import Tensor

import torch_blit  # noqa: F401
from support import calls


class Step(torch.nn.Module):
    def __init__(self, call):
        super().__init__()
        self.call = torch.jit.script(call)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        x, y = x.clone(), y.clone()
        self.call(x, y)
        return torch.stack([x, y])


class EveryOperator(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = torch.nn.ModuleList(map(Step, calls.SCRIPTED_CALLS))
        x, y = calls.operands()
        results = [torch.stack(calls.on_copies(call)(x, y)) for call in calls.SCRIPTED_CALLS]
        for name, tensor in {"x": x, "y": y, "expected": torch.stack(results)}.items():
            self.register_buffer(name, tensor)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.stack([step(x, y) for step in self.steps])


def save(path):
    saved = io.BytesIO()
    torch.jit.save(torch.jit.script(EveryOperator()), saved)
    with zipfile.ZipFile(saved) as whole, zipfile.ZipFile(path, "w") as kept:
        for name in whole.namelist():
            if not name.endswith(".debug_pkl"):  # These hold the paths of the sources.
                kept.writestr(name, whole.read(name))


if __name__ == "__main__":
    save(sys.argv[1])

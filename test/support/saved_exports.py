"""The exported programs and the list of the API in fixtures/, which later releases must honour.

In test/, `python -m support.saved_exports FOLDER` writes them. Add a folder for a new release, and
keep the old.
"""

import inspect
import json
import re
import sys
from pathlib import Path

import torch

import torch_blit
from support import calls


class EveryOperator(torch.nn.Module):
    def forward(self, x, y):
        return torch.stack([torch.stack(calls.on_copies(call)(x, y)) for call in calls.CALLS])


def schemas():
    """Those of the operators that users call, and of those that decomposed graphs name."""
    return sorted(
        str(schema)
        for schema in torch._C._jit_get_all_schemas()
        if re.match(r"blit(_compiled)?::[^_]", schema.name)
    )


def parameters_of(function):
    return [
        [name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for name, each in inspect.signature(function).parameters.items()
    ]


def declarations():
    """Of the C++ header, without its comments and line breaks."""
    header = Path(torch_blit.__file__).parent / "include" / "torch_blit" / "ops.h"
    text = re.sub(r"//.*|#.*|namespace .*|(?m:^} )", "", header.read_text())
    return [" ".join(each.split()) for each in text.split(";") if "(" in each]


def api():
    names = {name: getattr(torch_blit, name) for name in torch_blit.__all__}
    return {
        "schemas": schemas(),
        "names": sorted(names),
        "signatures": {name: parameters_of(f) for name, f in names.items() if callable(f)},
        "header": declarations(),
    }


def save(folder):
    operands = calls.operands()
    program = torch.export.export(EveryOperator(), operands)
    for name, each in {"exported": program, "decomposed": program.run_decompositions()}.items():
        for node in each.graph.nodes:
            node.meta.pop("stack_trace", None)  # It has the paths of the sources.
            node.meta.pop("from_node", None)
        torch.export.save(each, folder / f"{name}.pt2")
    torch.save([*operands, EveryOperator()(*operands)], folder / "results.pt")
    (folder / "api.json").write_text(json.dumps(api(), indent=1) + "\n")


if __name__ == "__main__":
    save(Path(sys.argv[1]))

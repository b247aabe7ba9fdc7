"""The table of folders in docs/architecture.md is true."""

import re

import pytest
from support import ROOT

ROWS = re.findall(
    r"^\| `(csrc/\w+)/` \|.*\| (.*) \|$", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE
)


def test_it_has_every_folder_of_csrc():
    folders = {f"csrc/{path.parent.name}" for path in ROOT.glob("csrc/*/*.*")}
    assert {folder for folder, _ in ROWS} == folders


@pytest.mark.parametrize(("folder", "allowed"), ROWS, ids=[folder for folder, _ in ROWS])
def test_a_folder_includes_only_what_it_may(folder, allowed):
    text = "".join(path.read_text() for path in (ROOT / folder).rglob("*.*"))
    ours = set(re.findall(r'#include "((?:csrc/)?\w+)/', text))
    code = re.sub("//.*", "", text)
    ours |= {f"csrc/{name}" for name in re.findall(r"\b(cpu|cuda)::", code)}  # However it got them.
    assert ours <= {folder, *(f"csrc/{name}" for name in re.findall(r"`(\w+)`", allowed))}
    assert not re.findall(r"#include <(?:ATen|c10|torch(?!/headeronly))\b.*", text)


def test_every_private_module_of_pytorch_that_we_import_is_listed():
    listed = (ROOT / "CONTRIBUTING.md").read_text().split("## A new release of PyTorch")[1]
    text = "".join(path.read_text() for path in (ROOT / "python").rglob("*.py"))
    imported = set(re.findall(r"^ *(?:from|import) (torch(?:\.\w+)*\._[\w.]+)", text, re.MULTILINE))
    assert imported == set(re.findall(r"^\| `(torch[\w.]*)` ", listed, re.MULTILINE))
    for test in re.findall(r"`(\w+/test_\w+\.py)`", listed):
        assert (ROOT / "test" / test).exists()

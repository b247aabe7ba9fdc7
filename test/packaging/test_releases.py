"""What earlier releases saved still runs, and what they offered is still there."""

import json
import re

import pytest
import torch
from support import FIXTURES
from support.calls import assert_same
from support.saved_exports import api

RELEASES = sorted(FIXTURES.glob("format-*"))
every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def saved_api(release):
    return json.loads((release / "api.json").read_text())


def test_the_first_release_is_among_them():
    assert RELEASES[0].name == "format-1"


@every_release
@pytest.mark.parametrize("name", ["exported", "decomposed"])
def test_an_exported_program_runs(release, name):
    program = torch.export.load(release / f"{name}.pt2")
    x, y, expected = torch.load(release / "results.pt")
    assert_same(program.module()(x, y), expected)
    code = program.graph_module.code
    assert len(set(re.findall(r"torch\.ops\.blit\w*\.\w+\.\w+", code))) >= 17
    assert ("blit_compiled" in code) == (name == "decomposed")


@every_release
def test_a_schema_only_gains_arguments_last_and_with_defaults(release):
    def by_name(texts):
        return {(s.name, s.overload_name): s for s in map(torch._C.parse_schema, texts)}

    def described(arguments):
        return [
            (a.name, str(a.type), a.kwarg_only, a.is_write, a.has_default_value(), a.default_value)
            for a in arguments
        ]

    now = by_name(api()["schemas"])
    for name, old in by_name(saved_api(release)["schemas"]).items():
        kept = len(old.arguments)
        assert described(now[name].arguments[:kept]) == described(old.arguments), name
        assert all(added.has_default_value() for added in now[name].arguments[kept:]), name
        assert described(now[name].returns) == described(old.returns), name


@every_release
def test_functions_keep_their_parameters(release):
    old, now = saved_api(release), api()
    assert set(old["names"]) <= set(now["names"])
    for declaration in old["header"]:
        gained = re.escape(declaration.removesuffix(")")) + r"(, [^,=]+ = [^,]+)*\)"
        assert declaration in now["header"] or any(re.fullmatch(gained, d) for d in now["header"])
    for name, parameters in old["signatures"].items():
        kept, added = (
            now["signatures"][name][: len(parameters)],
            now["signatures"][name][len(parameters) :],
        )
        assert kept == parameters, name
        assert all(default is not None for _, _, default in added), name

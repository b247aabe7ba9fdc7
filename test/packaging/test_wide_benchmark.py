"""The benchmark's widest generator draws what it says, and its cases can fail their check."""

import math

import torch

import torch_blit as blit
from torch_blit.bench import wide
from torch_blit.bench.report import cases_behind_eager
from torch_blit.bench.timing import Result


def test_the_draw_has_every_kind_of_call_and_layout():
    calls = wide.drawn_calls(5, 600)
    assert calls == wide.drawn_calls(5, 600) != wide.drawn_calls(6, 600)
    assert {call.operator for call in calls} == {"copy_", "clone", "cat", "roll", "flip"}
    assert {len(call.shape) for call in calls} == {1, 2, 3, 4, 5}
    counts = [math.prod(c.shape) * (len(c.views) if c.operator == "cat" else 1) for c in calls]
    assert 2**17 <= min(counts) < 2**18 < 2**25 < max(counts) <= 2**26
    written = [call.views[0] for call in calls if call.operator == "copy_"]
    read = [call.views[-1] for call in calls]
    assert {min(view.strides) for view in written} == {1, 2, 3, 4}
    assert {min(view.strides) for view in read} == {0, 1, 2, 3, 4}
    for views in (written, read):
        assert {view.dtype.itemsize for view in views} == {1, 2, 4, 8}
        assert any(view.offset for view in views)
        assert any(sorted(view.strides, reverse=True) != list(view.strides) for view in views)


def test_each_case_checks_its_result(monkeypatch):
    calls = wide.drawn_calls(5, 40, least=2**14, most=2**15)
    copies = [call for call in calls if call.operator == "copy_"]
    assert all(wide.against_eager(call, "cpu", by_the_switch=True).check() for call in calls)
    assert all(wide.against_eager(call, "cpu", by_the_switch=False).check() for call in copies)
    monkeypatch.setattr(blit, "copy_", lambda dst, src: torch.Tensor.copy_(dst, src + 1))
    assert not wide.against_eager(copies[0], "cpu", by_the_switch=False).check()


def test_the_report_counts_the_calls_that_are_a_tenth_behind():
    results = [Result(f"at {x}", "", None, None, {"blit": x}, 0, 0) for x in (0.89, 0.91, 2)]
    assert cases_behind_eager(results, 0.1, True) == "Behind eager by over 10%: 1 of 3.\n- at 0.89"

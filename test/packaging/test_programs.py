"""The examples and the command line, run as a user would."""

import doctest
import json
import runpy
import subprocess
import sys
import tempfile

import pytest
import torch
from support import GPUS, ROOT, needs_gpu
from support.serving import python

import torch_blit as blit
from torch_blit._tuning import tuned
from torch_blit.bench import TABLES, chart, programs
from torch_blit.bench.case import Case, Work
from torch_blit.bench.lists import gpt2, resnet50
from torch_blit.bench.report import cases_behind_eager, markdown
from torch_blit.bench.timing import Result, measure

EXAMPLES = ROOT / "examples"


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "torch_blit", *arguments], capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("example", "library"),
    [
        ("demo", "torch"),  # It runs fp8_checkpoint and copies_and_casts too.
        ("load_checkpoint", "transformers"),
        ("ema_training", "transformers"),
        ("offload_generate", "transformers"),
        ("offload_lora", "peft"),
        ("take_turns", "transformers"),
        ("background_checkpoint", "transformers"),
        ("kv_swap", "transformers"),
        ("fp8_linear", "torch"),
        ("stochastic_sgd", "torch"),
    ],
)
def test_an_example_gives_pytorchs_numbers(device, example, library, monkeypatch, capsys):
    pytest.importorskip(library)
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", [example, "--small", "--device", device])
    runpy.run_path(str(EXAMPLES / f"{example}.py"), run_name="__main__")
    assert "same results" in capsys.readouterr().out


def test_the_example_with_two_processes(device):
    done = python(EXAMPLES / "share_weights.py", "--small", "--device", device)
    assert "same results" in done.stdout


@pytest.mark.parametrize("prepare", [pytest.param(p, id=name) for name, _, p in programs.PROGRAMS])
def test_a_program_of_the_benchmark_gives_the_same_results(device, prepare):
    for library in ("transformers", "accelerate", "torchvision", "diffusers"):
        pytest.importorskip(library)
    work = prepare(programs.Setup(device, small=True))
    with work.resources, tuned(serve_without_gain=1):
        assert work.check()


def test_the_command_says_what_was_built():
    output = command().stdout
    assert torch.__version__ in output
    assert ("CPU only" in output) == (not blit.build_info.cuda)


@pytest.mark.parametrize(
    ("table", "name", "peers"),
    [
        ("cpu-served", "cat of ragged rows, 64 KiB", set()),
        pytest.param("gpu", "add i32", {"eager"}, marks=needs_gpu),
    ],
)
def test_the_benchmark_filters_and_writes_json(tmp_path, table, name, peers):
    command(
        "bench", "-t", table, "-k", f"^{name}", "--rounds", "1", "--json", str(tmp_path / "out")
    )
    (row,) = json.loads((tmp_path / "out").read_text())["tables"][table]
    assert (row["name"][: len(name)], set(row["ratios"])) == (name, {"blit", *peers})


def test_the_projects_own_tables_lie_outside_the_package():
    arguments = [sys.executable, "-m", "benchmarks", "-t", "tangled", "-k", "^a swap of two"]
    done = subprocess.run([*arguments, "--rounds", "1"], cwd=ROOT, capture_output=True, text=True)
    assert "| a swap of two" in done.stdout, done.stderr
    assert not {"tangled", "growth"} & {table.name for table in TABLES}


@pytest.mark.skipif(GPUS > 0, reason="needs a machine without a GPU")
def test_the_benchmark_says_what_it_cannot_run():
    result = command("bench", "-t", "gpu")
    assert (result.returncode, "needs CUDA and a GPU" in result.stderr) == (1, True)


def test_the_benchmark_checks_before_it_times_and_marks_a_miss():
    def case(right):
        work = Work(
            lambda: 4.0,
            lambda: right,
            lambda: 1.0,
            lambda call: call(),
            {"eager": lambda: 8.0},
            limit_scale=2,
        )
        return Case("halved", 0.9, lambda: work)

    assert "| halved | 0.25 | 0.50 | 0.90 missed |" in markdown([measure(case(True), 3, False)])
    with pytest.raises(RuntimeError, match="wrong result"):
        measure(case(False), 3, False)


def test_the_chart_draws_cases_that_the_benchmark_has(tmp_path):
    for library in ("matplotlib", "transformers", "accelerate", "torchvision", "diffusers"):
        pytest.importorskip(library)
    peers = {
        "programs": {},
        "offload": {"accelerate": 0.5, "diffusers": 0.6, "diffusers, pinned": 0.7},
        "files": {"eager": 0.5},
    }
    tables = {
        table.name: [
            {"name": case.name, "ratios": {"blit": 1.7} | peers[table.name]}
            for case in table.cases()
        ]
        for table in TABLES
        if table.name in peers
    }
    results, picture = tmp_path / "results.json", tmp_path / "chart.svg"
    results.write_text(json.dumps({"machine": {"GPUs": "H", "PyTorch": "2"}, "tables": tables}))
    chart.draw(results, picture)
    labels = ["1.7", "3.4", "1.4  diffusers, pinned"]
    assert [picture.read_text().count(f"<!-- {label} -->") for label in labels] == [4, 4, 3]

    results.write_text(json.dumps({"tables": {"gpu": tables["files"]}}))
    with pytest.raises(SystemExit, match="none of the chart's cases"):
        chart.draw(results, picture)


def test_the_report_has_the_tenth_percentile_and_names_what_is_behind_eager():
    results = [
        Result(f"at {n}", "drawn", 0.7, 0.9, {"blit": n / 100, "eager": 0.53}, 0, 0, 0.84)
        for n in range(50, 101)
    ]
    assert "| drawn: tenth percentile | 0.53 | 0.55 | 0.84 missed |" in markdown(results)
    behind = cases_behind_eager(results, 0.03)
    assert behind == "Behind eager by over 3%: 2 of 51.\n- at 50\n- at 51"


def test_the_benchmarks_models_have_their_real_sizes():
    sizes = [(len(s), sum(torch.Size(shape).numel() for shape in s)) for s in (resnet50(), gpt2())]
    assert sizes == [(161, 25_557_032), (148, 124_439_808)]


@pytest.mark.parametrize(
    ("page", "floor"),
    [
        ("operators", 10),
        ("drop-in", 2),
        ("background", 10),
        ("offload", 10),
        ("packing", 8),
        ("scaled", 6),
        ("guide", 25),
        ("differences", 3),
        ("porting", 3),
    ],
)
def test_the_examples_in_the_manual(page, floor):
    results = doctest.testfile(str(EXAMPLES.parent / f"docs/{page}.md"), module_relative=False)
    assert (results.failed, results.attempted > floor) == (0, True)


def follow(recipe, **names):
    names |= {"torch": torch, "blit": blit, "tempfile": tempfile}
    text = (ROOT / "docs" / "guide.md").read_text().split(f"## {recipe}\n")[1].split("\n## ")[0]
    snippets = doctest.DocTestParser().get_doctest(text, names, recipe, None, None)
    results = doctest.DocTestRunner().run(snippets)
    assert (results.failed, results.attempted > 1) == (0, True)


def test_the_recipe_for_saving_keeps_the_statistics_from_before_the_step(device):
    model = torch.nn.Sequential(torch.nn.Linear(64, 8), torch.nn.BatchNorm1d(8)).to(device)
    before = blit.to(model.state_dict(), "cpu", copy=True)
    snapshot = {name: torch.full_like(tensor, -1) for name, tensor in before.items()}
    optimizer = torch.optim.SGD(model.parameters())
    dst, src = torch.empty(2**12, 2**12), torch.ones(2**12, 2**12, device=device).t()
    for _ in range(20):  # So that the forward pass comes before the download.
        blit.start_copy(dst, src)
    names = {"model": model, "device": device, "snapshot": snapshot, "optimizer": optimizer}
    follow("Save while training goes on", **names)
    assert model[1].num_batches_tracked == 1
    torch.testing.assert_close(snapshot, dict(before), rtol=0, atol=0)


@pytest.mark.parametrize(
    "recipe",
    [
        "Load a checkpoint",
        "Put a model to sleep",
        "Take snapshots of a model",
        "Evaluate with averaged weights",
    ],
)
def test_a_recipe_leaves_a_llama_as_it_was(device, recipe):
    """It has tied weights, and a rotary buffer that is not in its state_dict."""
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4}
    config = transformers.LlamaConfig(
        vocab_size=99, num_hidden_layers=2, tie_word_embeddings=True, **sizes
    )
    model, tokens = transformers.LlamaForCausalLM(config).to(device), torch.arange(9, device=device)
    parameters, logits = list(model.parameters()), model(tokens[None]).logits
    follow(recipe, model=model, device=device)
    assert torch.equal(model(tokens[None]).logits, logits)
    assert list(map(id, model.parameters())) == list(map(id, parameters))


def test_the_reference_has_the_docstrings():
    page = runpy.run_path(str(ROOT / "tools" / "reference.py"))["page"]()
    assert page == (ROOT / "docs" / "reference.md").read_text(), "run `make reference`"


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_the_example_in_the_readme(device):
    code = (EXAMPLES.parent / "README.md").read_text().split("```python")[1].split("```")[0]
    exec(code.replace('"cuda"', repr(device)), names := {})
    assert names["output"].device.type == device
    assert torch.equal(names["batch"].cpu(), names["images"].permute(0, 3, 1, 2).float())

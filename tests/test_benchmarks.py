"""The benchmark's checks, selection and output. Nothing here is timed."""

import json

import numpy as np
import pytest
from matplotlib.image import imread

import jaxbayes as jb
from benchmarks import chart, random_shapes, runner, table
from benchmarks.__main__ import main, parse
from benchmarks.agreement import WrongAnswer, label_error, posterior_error
from benchmarks.harness import Result
from benchmarks.models import MODELS
from benchmarks.problem import Problem
from benchmarks.suites import DTYPES, INTERFACES, OPERATIONS
from benchmarks.tasks import ONNX, SKLEARN, Key, Shape, Target

SMALL = "--check --shape 500 3 3 --model PoissonNB --interface batch --dtype float32"
KEY = Key("QDA", "batch", "predict", "float32", Shape(10**6, 4, 3))


def run(arguments, folder):
    status = main([*arguments.split(), "--output", str(folder)])
    return status, json.loads((folder / "results.json").read_text())


def selected(arguments):
    return [key for case in runner.select(parse(arguments.split())) for key in case]


def test_a_run_prints_and_records_its_rows(tmp_path, capsys):
    status, record = run(f"{SMALL} --seed 7", tmp_path)
    assert status == 0
    assert [row["operation"] for row in record["rows"]] == list(OPERATIONS)
    assert record["seed"] == 7
    assert SMALL in record["command"]
    assert {"jax", "scikit-learn"} <= record["versions"].keys()
    assert "| PoissonNB | batch | loss | float32 | (500, 3, 3) |" in capsys.readouterr().out


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_wrong_answer_fails_the_run(operation, tmp_path, monkeypatch):
    fit = jb.batch_fit
    monkeypatch.setattr(jb, "batch_fit", lambda *a: fit(*a).with_priors([0.8, 0.1, 0.1]))
    status, record = run(f"{SMALL} --operation {operation}", tmp_path)
    assert status == 1
    assert "differ" in record["rows"][0]["wrong"]


def test_an_interrupted_run_keeps_its_rows(tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(jb, "batch_predict", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run(SMALL, tmp_path)
    rows = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert [row["operation"] for row in rows] == ["fit"]


def test_only_ties_may_get_another_label():
    posteriors = np.array([[0.5001, 0.4999], [0.51, 0.49]])
    assert label_error([1, 0], posteriors) == 0.5
    for labels, dtype in [([0, 1], "float32"), ([1, 0], "float64"), ([-1, 0], "float32")]:
        with pytest.raises(WrongAnswer):
            label_error(labels, posteriors, dtype)


@pytest.mark.parametrize(
    ("shift", "dtype"), [(4e-4, "float32"), (1e-7, "float64"), (np.nan, "float32")]
)
def test_posteriors_past_the_contract_are_wrong(shift, dtype):
    expected = np.full((1, 2), 0.5)
    with pytest.raises(WrongAnswer):
        posterior_error(expected + shift, expected, dtype)


@pytest.mark.parametrize("name", MODELS)
def test_the_timed_peer_does_the_same_job(name):
    problem = Problem(name, Shape(300, 4, 3), seed=0)
    for operation in OPERATIONS[1:]:
        peer = problem.peers(operation, "float32")[MODELS[name].peer_name]
        problem.check(operation, "float32", peer.prepare()())


def test_a_seed_gives_the_same_shapes_within_the_ranges():
    drawn = list(random_shapes.random_shapes(3, 1000))
    assert drawn[:20] == list(random_shapes.random_shapes(3, 20))
    assert drawn[:20] != list(random_shapes.random_shapes(4, 20))
    shapes = np.array([shape for _, shape in drawn])
    assert shapes.min(axis=0).tolist() == [1, 2, 2]
    assert (shapes.max(axis=0) <= [10**7, 1024, 1000]).all()
    assert (shapes.max(axis=0) > [3 * 10**6, 900, 900]).all()
    assert (shapes[:, :1] * shapes[:, 1:] <= random_shapes.MAX_VALUES).all()


def test_quick_touches_everything():
    models, interfaces, operations, dtypes, *_ = map(set, zip(*selected("--quick"), strict=True))
    assert models == MODELS.keys()
    assert interfaces >= {*INTERFACES, "grid"}
    assert operations >= set(OPERATIONS)
    assert dtypes >= set(DTYPES)


def test_too_few_rows_are_not_fitted():
    assert {key.operation for key in selected("--shape 10 3 3")} == set(OPERATIONS) - {"fit"}


@pytest.mark.parametrize(
    "arguments", ["--model QDA QDB", "--model Mixtures --operation fit", "--suite random --draws 0"]
)
def test_a_filter_that_matches_nothing_is_an_error(arguments):
    with pytest.raises(SystemExit, match="no row matches"):
        selected(arguments)


@pytest.mark.parametrize(
    ("target", "floor", "verdict"),
    [
        (Target(2), 0.9, "missed"),
        (Target(2, SKLEARN), 0.1, "met"),
        (Target(2, yields_to_floor=True), 0.9, "at the floor"),
        (Target(2, yields_to_floor=True), 0.1, "missed"),
        (Target(2, "a skipped peer"), 0.1, None),
    ],
)
def test_verdicts(target, floor, verdict):
    result = Result(KEY, 0, seconds=1, peers={SKLEARN: 3, ONNX: 1.5}, floor=floor, target=target)
    assert (result.fastest_peer, result.ratio, result.verdict) == (ONNX, 1.5, verdict)


def test_timed_rows_are_summarized_and_drawn(tmp_path):
    results = [
        Result(key, 0, seconds=1, peers={SKLEARN: 0.5 + i}, first_call=1, target=Target(2))
        for i, key in enumerate(selected("--quick"))
    ]
    assert "2 missed" in table.summary(results)
    chart.write(tmp_path / "ratios.png", results)
    assert imread(tmp_path / "ratios.png").std() > 0

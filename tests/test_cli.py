import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same, blobs, posix, process, python, table, write
from sklearn import metrics

from fastperc import Model, Trainer
from scripts.examples import animals


@pytest.fixture
def trained(cli):
    write("train.csv", animals())
    write("test.csv", animals(30, seed=1))
    cli("train train.csv -o model.npz --calibrate --features plain")
    return Model.load("model.npz")


def test_smoke_on_a_subset_of_mnist(mnist):
    write("train.csv", table(mnist[0][:1000], mnist[1][:1000], header=False))
    write("test.csv", table(mnist[2][:200], mnist[3][:200], header=False))
    result = process("train train.csv test.csv --epochs 3")
    assert result.returncode == 0
    for said in ("1,000 rows", "cache miss", "column 0: 10 classes", "784; scaling: common"):
        assert said in result.stderr
    header, *epochs, accuracy, baseline, _ = result.stdout.splitlines()
    assert header.split() == ["epoch", "mistakes", "test", "accuracy", "time", "rows/s"]
    assert [line.split()[0] for line in epochs] == ["1", "2", "3"]
    assert float(accuracy.split()[2].rstrip("%")) > 75
    assert baseline.startswith(f"Baseline {np.bincount(mnist[3][:200]).max() / 200:.2%} on the test rows")
    assert "--features image" in result.stderr
    assert "\x1b" not in result.stdout + result.stderr


@pytest.mark.parametrize("args", ["--help", "--version", "train --help", "cv --help", "predict -h"])
def test_help_imports_nothing_heavy(args):
    code = f"import sys; from fastperc.cli import status_of; status_of({args.split()}); "
    code += "print({'numba', 'polars', 'numpy'} & set(sys.modules))"
    out = python(code).stdout
    assert "fastperc" in out
    assert out.endswith("set()\n")


def test_json_reports_the_accuracy_of_predict(cli):
    X, y = blobs(300)
    write("train.csv", table(X[:200], y[:200]))
    write("test.csv", table(X[200:], y[200:]))
    *epochs, done = cli("train train.csv test.csv --features plain --json -o model.npz").events
    assert [(epoch["event"], epoch["epoch"]) for epoch in epochs] == [("epoch", n) for n in range(1, 31)]
    assert {"mistakes", "test_errors", "test_accuracy", "seconds", "samples_per_second"} <= epochs[0].keys()
    assert (done["event"], done["train_rows"], done["features"], done["classes"]) == ("done", 200, 7, [0, 1, 2])
    assert done["test_accuracy"] == np.mean(np.array(cli("predict model.npz test.csv").out.split(), int) == y[200:])
    alone = cli("train train.csv --json --features plain").events[-1]
    assert (alone["test_accuracy"], alone["train_accuracy"]) == (None, Model.load("model.npz").score("train.csv"))
    assert "Training accuracy" in cli("train train.csv --features plain").out


def test_options_reach_the_trainer(cli):
    X, y = blobs()
    write("data.csv", table(X, y))
    options = "--rule pa2 --multiclass ovr --penalty elasticnet --alpha 0.01 --l1-ratio 0.5"
    options += " --class-weight 0=2 --no-intercept --seed 3 --features plain"
    cli(f"train data.csv {options} --epochs 2 -o model.npz")
    cli("train data.csv --resume model.npz --epochs 3 -o model.npz")
    settings = {"rule": "pa2", "multiclass": "ovr", "penalty": "elasticnet", "alpha": 0.01, "l1_ratio": 0.5}
    assert_same(
        Model.load("model.npz"), Trainer(**settings, class_weight={0: 2}, intercept=False, seed=3, epochs=5).fit(X, y)
    )


def test_predict(cli, trained):
    labels = trained.predict("test.csv").tolist()
    assert cli("predict model.npz test.csv").out.splitlines() == labels
    assert cli("predict model.npz test.csv --keep id --scores --proba -o out.csv").out == ""
    header, *rows = csv.reader(Path("out.csv").read_text().splitlines())
    assert header == ["id", "class", "score_cat", "score_hen", "score_ray", "p_cat", "p_hen", "p_ray"]
    assert [row[:2] for row in rows] == [[str(100 + n), label] for n, label in enumerate(labels)]
    expected = np.hstack([trained.decision_function("test.csv"), trained.predict_proba("test.csv")])
    np.testing.assert_array_equal(np.array([row[2:] for row in rows], float), expected)


def test_eval_agrees_with_scikit_learn(cli):
    X, y = blobs(300)
    cli(f"train {write('train.csv', table(X, y))} --features plain -o model.npz")
    y[:5] = 7
    (report,) = cli(f"eval model.npz {write('test.csv', table(X, y))} --json").events
    predicted = Model.load("model.npz").predict(X)
    expected = metrics.precision_recall_fscore_support(y, predicted, labels=[0, 1, 2], average=None)
    np.testing.assert_allclose([report[name] for name in ("precision", "recall", "f1", "support")], expected)
    assert report["confusion"] == metrics.confusion_matrix(y, predicted, labels=[0, 1, 2]).tolist()
    assert (report["accuracy"], report["baseline"], report["unseen"]) == (
        np.mean(y == predicted),
        np.bincount(y).max() / 300,
        5,
    )
    assert f"Accuracy  {report['accuracy']:.2%}" in cli("eval model.npz test.csv").out


def test_inspect_names_the_strongest_features(cli, trained):
    out = cli("inspect model.npz").out
    for said in ("calibrate=True", "3 classes (cat, hen, ray)", "down, fur, scales", "ignored", "coat=down"):
        assert said in out
    (found,) = cli("inspect model.npz --json --top 1").events
    j = abs(trained.scaled_coef[1]).argmax()
    assert found["strongest"]["hen"] == [[trained.feature_names[j], trained.scaled_coef[1, j]]]


def test_hardest_gives_the_line_of_a_wrong_label(cli):
    rows = animals()
    rows[40][-1] = "ray"
    write("train.csv", [*rows[:5], [], [], *rows[5:]])
    assert cli("train train.csv --hardest 1").out.splitlines()[-1].split()[:3] == ["train.csv:43", "ray", "cat"]


@pytest.mark.parametrize("kernel", ["", "--kernel rbf"])
def test_cv_picks_and_saves_the_best(cli, kernel):
    write("data.csv", table(*blobs(300)))
    *trials, done = cli(
        f"cv data.csv --folds 3 --grid average=false,true --grid epochs=1,4 --json -o best.npz {kernel}"
    ).events
    assert [len(trial["scores"]) for trial in trials] == [3] * 4
    assert done["mean"] == max(trial["mean"] for trial in trials)
    settings = Model.load("best.npz").settings
    assert {"average": settings.average, "epochs": settings.epochs} == done["best"]
    assert "as given" in cli(f"cv data.csv {kernel}").out


@pytest.mark.parametrize("kernel", ["", "--kernel poly"])
@pytest.mark.parametrize("picture", [False, True])
def test_plots(cli, kernel, picture):
    X, y = blobs(100, 64 if picture else 5)
    write("data.csv", table(X, np.array(["$\\bad{$", "<b>", "字"])[y]))
    cli(f"train data.csv --holdout 0.2 --keep-best -o model.npz --plot train.png {kernel}")
    cli("eval model.npz data.csv --plot eval.pdf")
    cli("inspect model.npz --plot weights.svg")
    assert Path("train.png").read_bytes().startswith(b"\x89PNG")
    assert Path("eval.pdf").read_bytes().startswith(b"%PDF")
    assert ("<image" in Path("weights.svg").read_text()) == picture


@pytest.mark.parametrize(
    ("args", "mention"),
    [
        ("train absent.csv", "absent.csv: no such file"),
        ("train .", "directory"),
        ("train train.csv -o train.csv", "also used"),
        ("train tr*.csv -o link.csv", "also used"),
        ("train train.csv -o no/model.npz", "Cannot write no/model.npz"),
        ("train train.csv -o .", "folder"),
        ("train train.csv --plot x.txt", ".png"),
        ("train train.csv test.csv train.csv", "--test"),
        ("train train.csv --label nope", "'mass'"),
        ("train train.csv --epochs 0", "--epochs"),
        ("train train.csv --encoding nope", "--encoding"),
        ("train train.csv --threshold 1", "--positive"),
        ("train train.csv test.csv --patience 2 -o model.npz", "--holdout"),
        ("predict model.npz test.csv -o model.npz", "also used"),
        ("predict train.csv model.npz", "not a fastperc model"),
        ("predict model.npz test.csv --keep nope", "--keep 'nope'"),
        ("cv train.csv --grid nope=1", "margin=0,1,10"),
        ("cv train.csv --grid threshold=1,2", "--threshold"),
    ],
)
def test_refusals_change_no_file(cli, trained, args, mention):
    os.link("train.csv", "link.csv")
    before = {path: path.read_bytes() for path in Path().glob("*.*") if path.is_file()}
    cli.refuses(args, mention)
    assert {path: path.read_bytes() for path in Path().glob("*.*") if path.is_file()} == before


def test_users_text_stays_text(cli):
    names = ["\x1b]0;x\x07\x1b[31mred", "[bold]b[/nope]:smile:", "=1+1"]
    rows = [["label", "\x1b[2Ja", "[link]", "note"]] + [
        [names[n % 3], n % 3 + 0.5, names[n % 3], "@cmd"] for n in range(30)
    ]
    write("data.csv", rows)
    commands = [
        "train data.csv -o model.npz --hardest 30",
        "eval model.npz data.csv",
        "inspect model.npz",
        "predict model.npz data.csv",
    ]
    for command in [*commands, "predict model.npz data.csv --scores -o -"]:
        _, out, err = cli(command)
        assert "\x1b" not in out + err
        assert "[bold]b[/nope]:smile:" in out
    assert cli("predict model.npz data.csv --keep note").out.splitlines()[2] == "'@cmd,'=1+1"


@posix
def test_a_terminal_gets_a_progress_bar():
    write("data.csv", table(*blobs()))
    reader, terminal = os.openpty()
    code = "from fastperc import cli; cli.terminal._QUIET_SECONDS = 0; cli.run()"
    subprocess.run(
        [sys.executable, "-c", code, "train", "data.csv"],
        stderr=terminal,
        stdout=subprocess.DEVNULL,
        env=os.environ | {"TERM": "xterm"},
        check=True,
    )
    assert b"Reading data.csv" in os.read(reader, 1 << 16)


@pytest.mark.parametrize(
    ("module", "use", "extra"),
    [
        ("sklearn", "import fastperc; fastperc.Perceptron", "sklearn"),
        ("matplotlib", "status_of('train data.csv --plot a.png'.split())", "plot"),
        ("distributed", "status_of('train data.csv --workers 2'.split())", "dask"),
    ],
)
def test_a_missing_extra_is_named(module, use, extra):
    write("data.csv", table(*blobs()))
    result = python(f"import sys; sys.modules[{module!r}] = None; from fastperc.cli import status_of; {use}")
    assert f'pip install ".[{extra}]"' in result.stderr


def test_a_console_that_lacks_a_character_still_gets_the_output():
    write("data.csv", [["größe", "label"], *([n % 2 + n / 99, "猫犬"[n % 2]] for n in range(60))])
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    for command in ("train data.csv -o model.npz", "inspect model.npz", "eval model.npz data.csv", "--help"):
        process(command, env=env, encoding="cp1252", check=True)
    process("predict model.npz data.csv -o out.csv", env=env, check=True)
    assert Path("out.csv").read_text("utf-8-sig").split()[1:3] == ["猫", "犬"]

"""The manual's examples run, and what it says of the code is true."""

import ast
import re
import shlex
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import click
import pytest
from helpers import ROOT, table, write

from fastperc.cli import main
from scripts.examples import write_examples

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "(?:console|python)")], ids=lambda page: page.name)
def test_examples_run(page, cli, mnist):
    for name, rows in {"data/mnist_train": 0, "data/mnist_test": 1, "parts/a": 2, "parts/b": 3}.items():
        write(f"{name}.csv", table(mnist[0][rows:1200:4], mnist[1][rows:1200:4], header=False))
    write_examples()
    for command in re.findall(r"^\$ fastperc (.*)", "".join(blocks(page, "console")), re.MULTILINE):
        cli(shlex.split(command))
    exec("\n".join(blocks(page, "python")), {})


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists()
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
                assert anchor in [heading.replace(" ", "-") for heading in headings]


def test_every_option_is_documented():
    params = [p for command in main.commands.values() for p in command.params if isinstance(p, click.Option)]
    documented = set(re.findall(r"--?[a-z][a-z1-]*", (ROOT / "docs/cli.md").read_text("utf-8")))
    assert {flag for param in params for flag in param.opts + param.secondary_opts} <= documented


def test_imports_run_one_way():
    first_table = (ROOT / "docs/architecture.md").read_text("utf-8").split("\n\n")[2].splitlines()[2:]
    layer = {name: n for n, row in enumerate(first_table) for name in re.findall(r"`(\w+)`", row.split("|")[1])}
    homes = {"numba": "kernels", "llvmlite": "kernels", "polars": "tables", "click": "cli", "rich": "cli"}
    for path in set((ROOT / "fastperc").rglob("*.py")) - set((ROOT / "fastperc").glob("__*")):
        own = path.relative_to(ROOT / "fastperc").with_suffix("").parts[0]
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else []:
                library, module, *_ = f"{prefix}{alias.name}.".split(".")
                assert homes.get(library, own) == own, path
                assert library != "fastperc" or module == "__version__" or layer[module] <= layer[own], path


def test_the_packages_hold_the_code_and_no_data():
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", ".", ROOT], check=True)
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel, tarfile.open(next(Path().glob("*.gz"))) as sdist:
        assert {"fastperc/py.typed", "fastperc/tables/readers/delimited.py"} <= set(wheel.namelist())
        assert not [name for name in wheel.namelist() + sdist.getnames() if name.endswith((".gz", ".csv"))]

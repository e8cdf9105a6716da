import json
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from fastperc.cli import status_of
from scripts.mnist_to_csv import mnist as read_mnist

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FASTPERC_CACHE_DIR", raising=False)


@pytest.fixture(scope="session")
def mnist():
    return (*read_mnist("train"), *read_mnist("test"))


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def events(self):
        return [json.loads(line) for line in self.out.splitlines()]


class Cli:
    """Runs command lines in this process."""

    def __init__(self, capfd):
        self.capfd = capfd

    def run(self, args):
        self.capfd.readouterr()
        return Result(status_of(args.split() if isinstance(args, str) else args), *self.capfd.readouterr())

    def __call__(self, args):
        result = self.run(args)
        assert result.status == 0, result.err
        return result

    def refuses(self, args, *mentions):
        result = self.run(args)
        assert result.status != 0
        assert result.out == ""
        message = result.err[result.err.index("Error:") :]
        for mention in mentions:
            assert mention in message


@pytest.fixture
def cli(capfd):
    return Cli(capfd)

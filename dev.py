"""Run natfit from a clone. Each command installs what it needs into .venv, and needs only Python.

python dev.py demo             fit the penguins table, and predict from it
python dev.py test [ARGS]      ruff, mypy, the import layers, the manual, then pytest with ARGS
python dev.py docs             build the manual in docs/_build
python dev.py lowest [ARGS]    pytest with ARGS, on the lowest declared versions, in .venv-lowest
python dev.py benchmark SUITE  natfit beside its peers
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
LOWEST_HOME = ROOT / ".venv-lowest"
PROGRAMS = "Scripts" if os.name == "nt" else "bin"
PYTEST = ("pytest", "--quiet", "--numprocesses", "auto", "--maxprocesses", "4")
SPHINX = ("sphinx-build", "--quiet", "--fail-on-warning", "--fresh-env", "docs", "docs/_build")


def run(program: str, *arguments: str, home: Path = HOME) -> None:
    status = subprocess.run([home / PROGRAMS / program, *arguments], cwd=ROOT).returncode
    if status:
        sys.exit(status)


def install(group: str | None, *pins: str, home: Path = HOME) -> None:
    """Install natfit and a dependency group, unless they already match pyproject.toml."""
    stamp = home / f"installed-{group or 'natfit'}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into {home}", file=sys.stderr, flush=True)
    venv.create(home, with_pip=True)
    pip = ("python", "-m", "pip", "install", "--quiet")
    run(*pip, "pip>=25.1", home=home)  # The first that knows dependency groups.
    run(*pip, "--editable", ".", *(["--group", group] if group else []), *pins, home=home)
    stamp.write_text(wanted)


def demo() -> None:
    install(None)
    table, model = "examples/penguins.csv", "penguins.natfit"
    run("natfit", "fit", table, "--target", "species", "--out", model, "--report", "penguins.html")
    run("natfit", "predict", model, table, "--out", "penguins-predictions.csv")


def test(*arguments: str) -> None:
    install("test")
    run("ruff", "check")
    run("ruff", "format", "--check")
    run("mypy")
    run("lint-imports")
    run(*SPHINX)
    run(*PYTEST, *arguments)


def docs() -> None:
    install("docs")
    run(*SPHINX)
    print(f"Open {ROOT / 'docs' / '_build' / 'index.html'}")


def lowest(*arguments: str) -> None:
    """The torch extra is left out, since the test group pins PyTorch."""
    import tomllib  # Here, so that an older Python gets as far as the message below.

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = [*project["dependencies"], *project["optional-dependencies"]["dask"]]
    install("test", *(it.replace(">=", "==") for it in declared), home=LOWEST_HOME)
    run(*PYTEST, *arguments, home=LOWEST_HOME)


def benchmark(*arguments: str) -> None:
    install("benchmark")
    run("python", "-m", "benchmarks", *arguments)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036  This runs before pip can say so.
        sys.exit("natfit needs Python 3.11 or later")
    match sys.argv[1:]:
        case ["demo"]:
            demo()
        case ["test", *arguments]:
            test(*arguments)
        case ["docs"]:
            docs()
        case ["lowest", *arguments]:
            lowest(*arguments)
        case ["benchmark", *arguments]:
            benchmark(*arguments)
        case _:
            sys.exit(__doc__)

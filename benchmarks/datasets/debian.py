"""Data files that a Debian package installs."""

from pathlib import Path


def installed_file(path: str, package: str) -> Path:
    if not Path(path).exists():
        raise SystemExit(f"{path} is missing. Install it with `apt-get install {package}`.")
    return Path(path)

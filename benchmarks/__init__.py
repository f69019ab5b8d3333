"""natfit beside its peers. Run `python dev.py benchmark --help`."""

"""The benchmarks' data. All of it is generated, or ships in a Python or Debian package."""

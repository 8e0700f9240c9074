"""The benchmark. tests/benchmark runs it."""

"""The benchmark. docs/benchmarks.md has its method and its current figures."""

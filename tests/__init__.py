"""The test suite. A package, so that the benchmarks can share its cases and reference."""

"""Benchmarks. docs/development.md says how to run each of them."""

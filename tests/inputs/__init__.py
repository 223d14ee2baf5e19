"""Tests of `fastnb.inputs`."""

"""Tests of `MixedNB`."""

"""Numba source, and the code that compiles and loads it. Other packages import only `registry`."""

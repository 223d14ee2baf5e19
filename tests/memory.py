"""Peak memory of a call, for the tests and the benchmarks."""

import tracemalloc


def measure_peak_memory(call):
    """Return the peak bytes that Python, NumPy and Numba allocate in `call`, with its result."""
    call()  # so that compilation and imports are not counted
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

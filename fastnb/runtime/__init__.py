"""What Python needs to call kernels: the CPU target, memory layouts and threads. No Numba."""

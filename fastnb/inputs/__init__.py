"""Arrays, sparse matrices, frames and labels, checked and made ready for the kernels."""

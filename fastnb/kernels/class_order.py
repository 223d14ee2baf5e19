"""Listing rows class by class."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import callback, inline, kernel
from fastnb.kernels.pointers import invoke_callback, make_pointer, offset_pointer
from fastnb.runtime.abi import AccumulateArguments
from fastnb.runtime.memory import Ints


@inline
def get_class_index(job: Any, row: int) -> int:
    """Return the class index of a row."""
    return make_pointer(job.codes + row * job.code_stride, np.int32)[0]


@callback
def sort_by_class() -> Callable[..., int]:
    """List `scale` x (row - `start`) class by class; class c ends at ``ends[c]``."""

    def sort_by_class(
        job: AccumulateArguments, start: int, count: int, order: Ints, ends: Ints, scale: int
    ) -> int:
        codes, stride = make_pointer(job.codes + start * job.code_stride, np.int32), job.code_stride
        n_classes, index = job.n_classes, 0
        if n_classes <= 3:  # a pass for each class avoids the dependency between counter updates
            for c in range(n_classes):
                for i in range(count):
                    order[index] = i * scale
                    index += offset_pointer(codes, i * stride)[0] == c
                ends[c] = index
            return 0
        for c in range(n_classes + 1):
            ends[c] = 0
        for i in range(count):
            ends[offset_pointer(codes, i * stride)[0] + 1] += 1
        for c in range(n_classes):
            ends[c + 1] += ends[c]
        for i in range(count):
            c = offset_pointer(codes, i * stride)[0]
            index = ends[c]
            order[index], ends[c] = i * scale, index + 1
        return 0

    return sort_by_class


@kernel
def order_rows() -> Callable[..., None]:
    """`sort_by_class` for all rows."""

    def order_rows(job: AccumulateArguments, n_rows: int, order: Ints, ends: Ints) -> None:
        invoke_callback(job.sorter, job, 0, n_rows, order, ends, 1)

    return order_rows

"""No Python object reaches a kernel without a check of its type."""

import numba
import numpy as np
import pytest

from fastnb.kernels.registry import get_callback, get_kernel
from fastnb.runtime.abi import AccumulateArguments, InputView

CODES = np.zeros(3, np.int32)


@pytest.fixture(scope="module", autouse=True)
def initialize_numba():
    """Numba defines symbols in the same LLVM as our kernels are linked in."""
    numba.njit(lambda: 0)()


@pytest.mark.parametrize(
    "codes",
    [
        None,
        0,
        b"123456789012",
        [0, 0, 0],
        np.int32(0),
        *map(CODES.astype, ("i8", "f4", "u4", ">i4")),
    ],
    ids=repr,
)
def test_pointer_needs_an_array_of_its_dtype(codes):
    with pytest.raises(TypeError, match="Argument codes of remap_codes must be"):
        get_kernel("remap_codes")(codes, 3, CODES, CODES.copy())


@pytest.mark.parametrize("count", [None, 1.5, "3", CODES, 2**64], ids=repr)
def test_integer_argument_is_checked(count):
    with pytest.raises((TypeError, OverflowError)):
        get_kernel("remap_codes")(CODES, count, CODES, CODES.copy())


def test_argument_count_is_checked():
    with pytest.raises(TypeError, match="takes 4 arguments"):
        get_kernel("remap_codes")(CODES, 3, CODES)


def test_struct_argument_needs_its_own_class():
    valid, indices = (
        AccumulateArguments(sorter=get_callback("sort_by_class")),
        np.zeros(4, np.int64),
    )
    assert get_kernel("order_rows")(valid, 0, indices, indices) is None
    for invalid in (None, int(valid), InputView(), indices):
        with pytest.raises(TypeError, match="AccumulateArguments struct"):
            get_kernel("order_rows")(invalid, 0, indices, indices)


@pytest.mark.parametrize("shape", [(), (1, 1, 1)])
def test_strided_argument_needs_one_or_two_axes(shape):
    floats = np.zeros(1)
    with pytest.raises(TypeError, match="1 or 2 axes"):
        get_kernel("unmark_varying_columns")(np.zeros(shape), floats, 0, 0, floats)


def test_struct_rejects_unknown_fields_and_wrong_arrays():
    with pytest.raises(TypeError, match="no field 'wieghts'"):
        AccumulateArguments(wieghts=np.ones(1))
    for field in ("weights", "n_classes"):
        with pytest.raises(TypeError, match=f"{field} cannot be an array of int32"):
            AccumulateArguments(**{field: CODES})

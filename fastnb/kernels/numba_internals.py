"""Every name that fastnb takes from outside Numba's public modules.

They are the reason for the upper bound on Numba's version.
"""

from numba.core.cgutils import create_struct_proxy, get_or_insert_function, unpack_tuple
from numba.core.errors import TypingError
from numba.core.imputils import lower_constant
from numba.core.typing.templates import AttributeTemplate

__all__ = [
    "WITHOUT_REFERENCE_COUNTS",
    "AttributeTemplate",
    "TypingError",
    "create_struct_proxy",
    "get_or_insert_function",
    "lower_constant",
    "unpack_tuple",
]

WITHOUT_REFERENCE_COUNTS = {"_nrt": False}  # an option of `jit`

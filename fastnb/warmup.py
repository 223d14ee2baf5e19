"""``fastnb warmup``: compile into the cache every kernel that the install lacks."""

import time

from fastnb.kernels.build import compile_variants
from fastnb.kernels.object_files import cache_object, find_object
from fastnb.kernels.registry import list_variants
from fastnb.kernels.symbols import Variant


def run() -> None:
    """Compile the kernels that are not yet compiled for this CPU, and print where they all are.

    Raises
    ------
    OSError
        If there are such kernels, and the cache cannot be written.
    """
    start = time.perf_counter()
    locations = {variant: find_object(variant) for variant in list_variants()}
    directories = {str(location[0]) for location in locations.values() if location}

    def store_code(variant: Variant, code: bytes) -> None:
        if (directory := cache_object(variant, code)) is None:
            raise OSError(
                "The compile cache cannot be written. "
                "Set NUMBA_CACHE_DIR to a directory that only you can write to."
            )
        directories.add(str(directory))

    compile_variants([variant for variant, found in locations.items() if not found], store_code)
    seconds = time.perf_counter() - start
    print(f"The kernels are ready after {seconds:.1f} s, in {', '.join(sorted(directories))}")

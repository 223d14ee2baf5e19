"""Every variant that the build compiles, as data. Any other variant compiles on first use."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np

from fastnb.runtime import abi, text_abi

_FLOATS = np.float64, np.float32
_SHORT_INTEGERS = np.int8, np.uint8, np.int16, np.uint16
_INTEGERS = *_SHORT_INTEGERS, np.int32, np.uint32, np.int64, np.uint64
_SPARSE_INDICES = np.int32, np.int64
_WINDOW_DTYPES = np.int32, np.float64
_BOOLEANS = False, True


def _list_widths(compute_dtype: Any, is_sparse: bool) -> list[int]:
    return sorted({abi.choose_group_width(n, compute_dtype, is_sparse) for n in range(1, 65)})


_SPARSE_WIDTHS = _list_widths(np.float64, True)
# (moments, value_flags) of the drop-ins' defaults, and of statistics whose input is always staged.
_COMMON_STATISTICS = (
    (True, abi.FINITE),
    (False, abi.NON_NEGATIVE | abi.BOUNDED),
    (False, abi.THRESHOLD),
)
_RARE_STATISTICS = (
    (False, abi.NON_NEGATIVE),
    (False, abi.MISSING | abi.THRESHOLD),
    (False, abi.MISSING | abi.MISSING_IS_ZERO | abi.NON_NEGATIVE),
)
# (term, input_dtype, compute_dtype, value_flags) of the drop-ins, of their estimates, and of the
# likelihoods that allow missing cells.
_COMPLETE_TERMS = (
    *((abi.LINEAR, np.float64, np.float64, f) for f in (abi.FINITE, abi.BINARY, abi.THRESHOLD)),
    *((abi.SQUARE, dtype, dtype, abi.FINITE) for dtype in _FLOATS),
)
_ESTIMATED_TERMS = (
    *((abi.LINEAR, *_FLOATS, f) for f in (abi.NON_NEGATIVE, abi.BINARY, abi.THRESHOLD)),
    (abi.SQUARE, *_FLOATS, abi.FINITE),
)
_INCOMPLETE_TERMS = (
    (abi.LINEAR, np.float64, np.float64, abi.MISSING | abi.MISSING_IS_ZERO),
    (abi.LINEAR_OFFSET, np.float64, np.float64, abi.MISSING | abi.NON_NEGATIVE),
    (abi.SQUARE_OFFSET, np.float64, np.float64, abi.MISSING),
)
_DENSE_TERMS = *_COMPLETE_TERMS, *_ESTIMATED_TERMS, *_INCOMPLETE_TERMS
_SPARSE_TERMS = abi.LINEAR, abi.SQUARE_OFFSET
# (compute_dtype, result_dtype)
_PROBABILITY_DTYPES = (np.float64, np.float64), (np.float64, np.float32), (np.float32, np.float32)


def _combine_constants(*choices: Iterable[Any]) -> list[tuple[Any, ...]]:
    """Return the Cartesian product, in which a choice that is a tuple gives several constants."""
    return [
        sum((part if isinstance(part, tuple) else (part,) for part in parts), ())
        for parts in product(*choices)
    ]


_SINGLE: list[tuple[Any, ...]] = [()]

# The compile-time constants of each "module.factory".
KERNELS = {
    "accumulate.accumulate_dense": [
        *_combine_constants(_COMMON_STATISTICS, _BOOLEANS, (*_FLOATS, None)),
        *_combine_constants(_COMMON_STATISTICS, [False], (np.int64, np.int32, np.uint8)),
        *_combine_constants([(True, abi.MISSING)], _BOOLEANS, (*_FLOATS, None)),
        *_combine_constants([(False, abi.BINARY)], [False], (np.float64, np.int64, np.uint8)),
        *_combine_constants((*_RARE_STATISTICS, (False, abi.BINARY)), _BOOLEANS, [None]),
    ],
    "accumulate.accumulate_sparse": _combine_constants(_BOOLEANS),
    "accumulate.merge_moments": _SINGLE,
    "alpha_path.predict_alpha_path": [(24,)],
    "arrow_strings.factorize_strings": _SINGLE,
    "arrow_strings.locate_strings": _SINGLE,
    "binning.find_bins": _SINGLE,
    "binning.sum_gaussian_fits": _SINGLE,
    "class_order.order_rows": _SINGLE,
    "codes.copy_slots": _SINGLE,
    "codes.count_codes": [(abi.CODE,), (abi.CODE | abi.MISSING | abi.NEGATIVE_IS_MISSING,)],
    "codes.measure_used_codes": _SINGLE,
    "contributions.evaluate_linear_rows": _SINGLE,
    "csc.accumulate_csc": _combine_constants(_BOOLEANS),
    "csc.sum_csc_columns": _combine_constants(_SPARSE_TERMS, _SPARSE_WIDTHS),
    "dispersion.sum_dispersion": _SINGLE,
    "folding.describe_strings": _SINGLE,
    "histograms.add_keys": _SINGLE,
    "histograms.count_keys": _SINGLE,
    "labels.count_matches": _SINGLE,
    "labels.factorize_items": _combine_constants((np.int64, np.int32, np.uint8)),
    "labels.mark_small_labels": _combine_constants(_FLOATS + _INTEGERS),
    "labels.remap_codes": _SINGLE,
    "linear_algebra.add_gram_matrix": _SINGLE,
    "linear_algebra.solve_cholesky": _SINGLE,
    "online.add_count_row": _SINGLE,
    "online.check_row": _SINGLE,
    "online.score_count_row": _SINGLE,
    "online.score_gaussian_row": _SINGLE,
    "sampling.hash_rows": _SINGLE,
    "score.predict_row": _SINGLE,
    "score.score_array": _SINGLE,
    "score.score_source": _SINGLE,
    "score_pairs.find_bin_codes": _SINGLE,
    "score_tables.bin_intervals": _SINGLE,
    "score_tables.build_count_table": _SINGLE,
    "score_tables.build_gaussian_table": _SINGLE,
    "sequences.read_number_rows": _SINGLE,
    "smoothing.compute_slot_logs": _SINGLE,
    "smoothing.compute_smoothed_logs": _SINGLE,
    "smoothing.compute_variances": _SINGLE,
    "sorted_keys.analyze_sample": _SINGLE,
    "sorted_keys.convert_to_patterns": _SINGLE,
    "sorted_keys.count_sorted_rows": _SINGLE,
    "sorted_keys.export_tables": _combine_constants(_WINDOW_DTYPES),
    "sparse_reader.measure_longest_row": _combine_constants(_SPARSE_INDICES),
    "splitting.split_rows": _SINGLE,
    "tables.pack_gaussians": _combine_constants(_FLOATS),
    "tables.transpose_groups": _combine_constants(_FLOATS),
    "tables.unmark_varying_columns": _SINGLE,
    "token_counts.accumulate_tokens": _SINGLE,
    "token_counts.add_token_rows": _SINGLE,
    "token_counts.score_string": _SINGLE,
    "token_counts.score_tokens": _SINGLE,
    "tokenize.count_tokens": _SINGLE,
    "tokenize.sort_rows": _SINGLE,
    "vocabulary.join_spans": _SINGLE,
    "vocabulary.locate_tokens": _SINGLE,
    "vocabulary.lookup_tokens": _SINGLE,
    "vocabulary.sort_spans": _SINGLE,
    "weighting.build_pair_table": _SINGLE,
    "weighting.compute_log_loss": _SINGLE,
}
CALLBACKS = {
    "class_order.sort_by_class": _SINGLE,
    "csc.score_totals": _SINGLE,
    "folding.decode_utf8": _SINGLE,
    "folding.fold_text": _combine_constants((np.uint8, np.uint16, np.uint32)),
    "histograms.coarsen_histogram": _SINGLE,
    "histograms.count_hashed": _SINGLE,
    "histograms.count_windowed": _combine_constants(_WINDOW_DTYPES),
    "posterior.write_output": [
        *_combine_constants(_FLOATS, [np.int64], [abi.LABEL], _BOOLEANS),
        *_combine_constants(_PROBABILITY_DTYPES, (abi.PROBA, abi.LOG_PROBA, abi.JOINT), _BOOLEANS),
    ],
    "readers.read_dense": [
        *_combine_constants(_FLOATS + _INTEGERS, [np.float64]),
        *_combine_constants(_FLOATS + _SHORT_INTEGERS, [np.float32]),
    ],
    "score.estimate_labels": _SINGLE,
    "score.score_range": _combine_constants(_FLOATS, _BOOLEANS),
    "score_columns.score_columns": list(_DENSE_TERMS),
    "score_lookup.score_lookup": _combine_constants(_list_widths(np.float64, False)),
    "score_pairs.score_pairs": _combine_constants(_BOOLEANS),
    "score_rows.score_rows": [
        (term, dtype, width, single)
        for single, others in ((False, _ESTIMATED_TERMS), (True, _INCOMPLETE_TERMS))
        for term, dtype in dict.fromkeys(t[::2] for t in (*_COMPLETE_TERMS, *others))
        for width in _list_widths(dtype, False)
    ],
    "score_rows.stage_rows": list(dict.fromkeys(term[1:] for term in _DENSE_TERMS)),
    "score_sparse.score_entries": [
        *_combine_constants(_SPARSE_TERMS, [np.float64], _SPARSE_WIDTHS),
        *_combine_constants([abi.LINEAR], [np.float32], _SPARSE_WIDTHS[1:]),
    ],
    "slots.read_slots": _combine_constants(_FLOATS + _INTEGERS),
    "sparse_reader.check_entries": _SINGLE,
    "sparse_reader.read_sparse": _combine_constants(_SPARSE_INDICES, _FLOATS + _INTEGERS),
    "staging.stage_panel": _SINGLE,
    "token_counts.add_row_scores": _SINGLE,
    "token_counts.add_token_scores": _combine_constants(text_abi.CLASS_WIDTHS),
    "tokenize.count_documents": _SINGLE,
    "vocabulary.lookup_spans": _SINGLE,
}

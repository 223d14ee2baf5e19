"""Token statistics in a file: each column's sorted vocabulary, and its sums."""

from typing import Any

import numpy as np

from fastnb.inputs.vocabulary import MAX_TOKENS, Vocabulary
from fastnb.model_file.checks import MemberReader, encode_array, require
from fastnb.statistics.tokens import TokenCounts, TokenSums


def write_tokens(counts: TokenCounts, block: Any) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The manifest's fields and the members of a block."""
    columns = [column.sort_tokens() for column in counts.columns]
    members = {
        "sizes": encode_array([len(column.sums) for column in columns], np.int64),
        "documents": encode_array([column.document_counts for column in columns], np.float64),
    }
    for index, (vocabulary, sums, _) in enumerate(columns):
        members[f"{index}/tokens"], lengths = vocabulary.to_bytes()
        members[f"{index}/lengths"] = encode_array(lengths, np.int32)
        members[f"{index}/sums"] = encode_array(sums, np.float64)
    return {}, members


def _read_vocabulary(members: MemberReader, prefix: str, size: int) -> Vocabulary:
    data = members.pop_bytes(f"{prefix}/tokens")
    lengths = members.pop_array(f"{prefix}/lengths", np.int32, size)
    vocabulary = Vocabulary.from_bytes(data, lengths)
    require(vocabulary.to_bytes()[0] == data, f"{prefix} has repeated or unterminated tokens")
    data.decode("utf-8", "surrogatepass")  # raises a ValueError unless every token decodes
    return vocabulary


def read_tokens(entry: Any, members: MemberReader, block: Any) -> TokenCounts:
    """The validated statistics of a block."""
    name, (n_classes, n_columns) = block.name, block.shape
    sizes = members.pop_integers(f"{name}/sizes", n_columns, 0, MAX_TOKENS)
    document_counts = members.pop_counts(f"{name}/documents", n_columns, n_classes)
    block.check_weight(document_counts)
    columns = []
    for index, size in enumerate(sizes.tolist()):
        sums = members.pop_counts(f"{name}/{index}/sums", size, n_classes)
        require(sums.any(axis=1).all(), f"a token of {name} has no count")
        require(not size or document_counts[index].any(), f"{name} has tokens but no document")
        vocabulary = _read_vocabulary(members, f"{name}/{index}", size)
        columns.append(TokenSums(vocabulary, sums, document_counts[index]))
    return TokenCounts(columns)

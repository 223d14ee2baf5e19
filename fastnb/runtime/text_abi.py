"""The structs and constants that Python shares with the text kernels.

A *document* is three int64 values: an address, a length in code units, and an encoding. A *span*
is two: the address and the length in bytes of a UTF-8 token, followed by `PADDING` readable bytes.
"""

from fastnb.runtime.abi import InputView, ScoringPlan
from fastnb.runtime.memory import Bytes, Floats, Int32s, Ints, Struct

# Encodings. The last three are CPython's own storage, and equal the size of a code unit.
UTF8, LATIN1, UCS2, UCS4 = 0, 1, 2, 4
NOT_A_STRING = -1  # the length that `describe_strings` gives to any other object

MAX_STRING_LEVELS = 2048
PREFIX_BYTES = 32
PADDING = 128
MAX_EXPANSION = 9  # bytes of any workspace buffer for each code unit of a document
LOG_TABLE_SIZE = 256
CLASS_WIDTHS = 4, 8, 16, 24, 32  # classes that are scored in one pass over a document

# What separates tokens.
NON_WORD, WHITESPACE, NO_SEPARATOR = range(3)
# The value of a distinct token in a document: none, its count, 1, or log(1 + count) normalized.
NO_VALUES, COUNT, PRESENCE, NORMALIZED_LOG = range(4)

# An entry of a fold table has the folded UTF-8 bytes in its low 32 bits, then their count in 8
# bits, then these flags. Zero means that the entry's page has not been computed.
PAGE_BITS = 8
CASED, CASE_IGNORABLE, UNSPACED, SPACE, CAPITAL_SIGMA = (1 << bit for bit in range(40, 45))
CONTEXTUAL = -1 << 63  # the output depends on the adjacent characters

# Statuses of `count_tokens`. It has completed `n_rows` documents in each case.
NEEDS_PAGES, NEEDS_CHARACTERS, NEEDS_ENTRIES, NEEDS_VOCABULARY, INVALID_UTF8 = range(1, 6)


class StringApi(Struct):
    """The addresses that a kernel needs to read a Python ``str``."""

    string_type: int
    none: int
    get_data: int
    get_length: int
    get_kind: int


class ArrowStrings(Struct):
    """The buffers of an Arrow string array, whose rows start at `offset` in them."""

    offset: int
    validity: Bytes  # null if no string is null
    index: Bytes  # offsets of `index_size` bytes, or views of 16
    index_size: int
    buffers: Ints  # the addresses of the data buffers
    buffer_sizes: Ints
    n_buffers: int


class StringLevels(Struct):
    """A hash table of at most `MAX_STRING_LEVELS` distinct strings."""

    count: int
    slots: Int32s  # 8 x MAX_STRING_LEVELS of them: one more than a level's code, or 0
    spans: Ints  # the address and length of each level
    prefixes: Bytes  # the first `PREFIX_BYTES` of each level, padded with zeros


class VocabularyTable(Struct):
    """A hash table of tokens with linear probing.

    A record is one word, ``id << 32 | length``, and the token's bytes padded to whole words.
    Record 0 stands for an empty slot, and its first word is -1.
    """

    lookup: int  # the callback `lookup_spans`
    slots: Int32s  # record indices
    slot_mask: int
    records: Ints
    word_capacity: int
    starts: Int32s  # the record index of each id
    token_capacity: int
    seeds: Ints
    sizes: Ints  # the number of tokens, and of words in use


class TokenizerOptions(Struct):
    """How documents become tokens and values."""

    count: int  # the callback `count_documents`
    decode: int  # the callback `decode_utf8`
    fold_callbacks: Ints  # the callbacks `fold_text`, indexed by encoding // 2
    fold_table: Ints
    separator: int
    case_bit: int  # 32 to lowercase ASCII letters, else 0
    min_length: int  # of a word: 1 or 2 code points
    character_ngrams: int
    min_n: int
    max_n: int
    stop_words: VocabularyTable  # may be null
    weighting: int
    log_table: Floats


class TextWorkspace(Struct):
    """One thread's buffers, and the CSR rows that `count_tokens` has written."""

    text: Bytes  # one folded document
    edges: Int32s  # the start and stop of each word in `text`
    scratch: Bytes  # decoded code points, joined words or character boundaries
    character_capacity: int
    missing_pages: Bytes
    counters: Int32s  # indexed by id + 1; all zero between documents
    indptr: Ints
    ids: Int32s
    counts: Int32s
    values: Floats
    entry_capacity: int
    n_entries: int
    n_rows: int


class TokenWeights(Struct):
    """The linear term of one text column."""

    add_scores: int  # the callback `add_token_scores`
    table: Floats  # [id, class], followed by `CLASS_WIDTHS[-1]` readable elements
    offsets: Floats  # added once to a document that has a known token
    n_classes: int


class TextPlan(Struct):
    """All that scoring one Python string takes, for one thread and one kind of output."""

    api: StringApi
    options: TokenizerOptions
    vocabulary: VocabularyTable
    workspace: TextWorkspace
    weights: TokenWeights
    plan: ScoringPlan
    source: InputView  # its `entry_values` receives the term's scores
    scores: Bytes  # the plan's workspace
    label: Ints

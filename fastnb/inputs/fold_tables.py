"""Case folding and character classes of the running Python, computed a page at a time."""

import functools
import re
import sys
import unicodedata

import numpy as np

from fastnb.runtime import text_abi as abi

N_PAGES = (sys.maxunicode + 1) >> abi.PAGE_BITS
_WORD_CHARACTER = re.compile(r"\w")
UNSPACED_CHARACTER = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Myanmar, Khmer
    "\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\uff66-\uff9f"  # ideographic iteration marks, kana
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"  # Han
)


def _probe_case_flags(character: str) -> int:
    """Python exposes these two properties only through the final sigma rule of ``str.lower``."""
    if f"A{character}Σ".lower()[-1] != "ς":
        return 0
    return abi.CASED if f"{character}Σ".lower()[-1] == "ς" else abi.CASE_IGNORABLE


class FoldTable:
    """The table that the `fold_text` kernel reads. Pages that no text has used take no memory.

    Parameters
    ----------
    separator : int
        Which characters become spaces.
    lowercase : bool
    multilingual : bool
        Whether combining marks are word characters, and unspaced scripts give bigrams.
    """

    def __init__(self, separator: int, lowercase: bool, multilingual: bool) -> None:
        self._separator, self._lowercase, self._multilingual = separator, lowercase, multilingual
        self.entries = np.zeros(sys.maxunicode + 1, np.int64)
        self.compute_page(0)

    def _is_separator(self, character: str) -> bool:
        if self._separator != abi.NON_WORD:
            return self._separator == abi.WHITESPACE and character.isspace()
        if _WORD_CHARACTER.match(character):
            return False
        return not (self._multilingual and unicodedata.category(character)[0] == "M")

    def _compute_entry(self, character: str) -> int:
        folded = ""
        for part in character.lower() if self._lowercase else character:
            folded += " " if self._is_separator(part) else part
        data = folded.encode("utf-8", "surrogatepass")
        entry = int.from_bytes(data, "little") | len(data) << 32 | _probe_case_flags(character)
        if self._multilingual and UNSPACED_CHARACTER.match(folded):
            return entry | abi.CONTEXTUAL | abi.UNSPACED
        if self._separator == abi.NO_SEPARATOR and character.isspace():
            return entry | abi.CONTEXTUAL | abi.SPACE
        if self._lowercase and character == "Σ":
            return entry | abi.CONTEXTUAL | abi.CAPITAL_SIGMA
        return entry

    def compute_page(self, page: int) -> None:
        """Fill in a page. Threads may race here: they write the same values."""
        start, stop = page << abi.PAGE_BITS, (page + 1) << abi.PAGE_BITS
        self.entries[start:stop] = [self._compute_entry(chr(point)) for point in range(start, stop)]


get_fold_table = functools.cache(FoldTable)

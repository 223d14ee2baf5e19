"""Matching required column names with those of a file."""

import difflib
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from fastnb.cli.terminal import InputError, format_list, quote_value


def fold_name(name: str) -> str:
    """A name without its letter case, outer spaces, kind of line break and Unicode form."""
    return re.sub("\r\n?", "\n", unicodedata.normalize("NFKC", name)).strip().casefold()


def make_default_name(index: int) -> str:
    """The name of a column that has none."""
    return f"column{index + 1}"


class Header:
    """A file's column names. An exact name has priority; another case matches if it is unique.

    The later columns of a repeated name become ``name.1``, ``name.2``..., as in pandas.
    """

    def __init__(self, path: str, names: Sequence[str], is_numbered: bool = False) -> None:
        self.path, self.is_numbered = path, is_numbered
        self.unnamed = set() if is_numbered else {i for i, name in enumerate(names) if not name}
        self.names = [name or make_default_name(index) for index, name in enumerate(names)]
        self._repeats: dict[int, int] = {}  # from the first column of a name to the second
        self._exact: dict[str, int] = {}
        self._folded = defaultdict(list)
        original_names = set(self.names)
        counters: dict[str, Iterable[int]] = defaultdict(lambda: itertools.count(1))
        for index, name in enumerate(self.names):
            if name in self._exact:
                self._repeats.setdefault(self._exact[name], index)
                aliases = (f"{name}.{number}" for number in counters[name])
                self.names[index] = next(alias for alias in aliases if alias not in original_names)
            self._exact[self.names[index]] = index
            self._folded[fold_name(self.names[index])].append(index)

    def _find_candidates(self, name: str, taken: set[int], known: Collection[str]) -> list[int]:
        if self.is_numbered and name.isdecimal() and name not in self._exact:
            name = make_default_name(int(name) - 1)
        similar = [index for index in self._folded.get(fold_name(name), []) if index not in taken]
        indices = [self._exact[name]] if name in self._exact else similar
        repeats = [self._repeats[index] for index in indices if index in self._repeats]
        return indices + [index for index in repeats if fold_name(self.names[index]) not in known]

    def find_indices(self, names: Iterable[str], known: Iterable[str] = ()) -> dict[str, int]:
        """The index of each of some distinct columns.

        A repeated name is ambiguous unless its second column is among the `known` names.
        """
        names, known = list(names), set(map(fold_name, known))
        taken = {self._exact[name] for name in names if name in self._exact}
        found = {name: self._find_candidates(name, taken, known) for name in names}
        if absent := [name for name in names if not found[name]]:
            close = [] if self.is_numbered else difflib.get_close_matches(absent[0], self.names, 1)
            hint = f" Did you mean {quote_value(close[0])}?" if close else ""
            hint += " Repeat a flag for each column." if "," in absent[0] else ""
            raise InputError(
                f"{self.path} has no column {format_list(absent)}. "
                f"It has {format_list(self.names)}.{hint}"
            )
        name_by_index: dict[int, str] = {}
        for name, (index, *others) in found.items():
            if others:
                raise InputError(
                    f"{self.path}: columns {index + 1} and {others[0] + 1} both match "
                    f"{quote_value(name)}. Rename one, or pass --no-header if there is no header."
                )
            if name_by_index.setdefault(index, name) != name:
                raise InputError(
                    f"{self.path}: {quote_value(self.names[index])} could be {quote_value(name)} "
                    f"or {quote_value(name_by_index[index])}. Spell the header as in fit."
                )
        return {name: index for index, name in name_by_index.items()}

    def find_index(self, name: str, known: Iterable[str] = ()) -> int:
        """The index of one column."""
        return self.find_indices([name], known)[name]

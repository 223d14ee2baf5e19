"""The constants that `scoring.pairs` shares with its kernel."""

MAX_BINS = 64  # a power of two, for the binary search
MAX_COARSE_CODES = 16  # of a column in a pair, besides the one for missing cells
MAX_PAIR_CELLS = (MAX_COARSE_CODES + 1) ** 2
MAX_PAIR_COLUMNS = 64  # the most columns that take part in pairs
UNSEEN_CODE = -2  # a level that training did not have; -1 and NaN are missing cells

"""The training of `WeightedNB`, on arrays of codes: tables, their weights, and pairs."""

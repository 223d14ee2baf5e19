"""Sufficient statistics: float64, weighted, unsmoothed, and never changed once made."""

"""Text cells as numbers, dates, booleans and categories."""

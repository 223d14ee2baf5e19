"""Files of each format as streams of Arrow columns."""

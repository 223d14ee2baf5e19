"""One module for each command, with a `run_command` function, and what they share."""

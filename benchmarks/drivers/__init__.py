"""One program for each system, all answering the commands described in `protocol`."""

"""Facts, dots and the one join, with the data types that read and write them. Pure."""

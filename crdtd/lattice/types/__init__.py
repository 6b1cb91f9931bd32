"""The data types. Each is a way to write a slot's facts and a way to read them; none merges."""

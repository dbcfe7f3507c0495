"""The program's data: variables, expressions, arrays, and values across threads."""

"""Tables of cases and of answers, read and written as streams."""

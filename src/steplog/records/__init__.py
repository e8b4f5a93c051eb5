"""What a record is: its types, names and values, and how it is encoded."""

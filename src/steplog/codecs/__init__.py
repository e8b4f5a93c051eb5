"""Other tools' byte formats, shared by sinks and readers."""

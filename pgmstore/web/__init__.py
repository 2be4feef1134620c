"""The HTTP API and the pages: parse, call the Store, present."""

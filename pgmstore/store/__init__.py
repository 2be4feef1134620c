"""The Store that users hold."""

"""The model file: its container, and the values in it. docs/saving.md defines the format."""

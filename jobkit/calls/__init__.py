"""Turning the calls that users hand over into what the folder keeps."""

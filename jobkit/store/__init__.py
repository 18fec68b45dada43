"""The job folder: the only code that knows file names and formats."""

"""The searches behind `plan`. They work on a `Problem`, in which everything is a number."""

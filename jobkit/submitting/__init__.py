"""The one way in: capture calls, commit them to the folder, and launch their allocations."""

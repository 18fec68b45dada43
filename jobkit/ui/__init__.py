"""What people look at: the command line, progress and notebook displays."""

"""One module for each family of commands: see session.py."""

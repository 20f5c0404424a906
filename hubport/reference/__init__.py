"""The original frameworks: installing them, and running them in a process of their own."""

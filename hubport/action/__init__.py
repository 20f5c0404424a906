"""The Python side of action.yml: inputs become a command, and its result a report."""

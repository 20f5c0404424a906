"""A plug-in of hubport. The family is in rwkv4.py."""

import sys

if not sys.flags.safe_path:
    # `python -m` imports from the working directory first, and that may be a stranger's checkpoint.
    sys.path[0] = sys.prefix

from hubport.cli import main

main()

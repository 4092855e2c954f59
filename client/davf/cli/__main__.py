"""`python -m davf.cli` is the `davf` command."""

import sys

from davf.cli import main

if __name__ == "__main__":
    sys.exit(main())

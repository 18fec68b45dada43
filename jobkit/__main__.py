"""`python -m jobkit` is the `jobkit` command."""

import sys

from jobkit.ui.cli import main

sys.exit(main())

"""`python -m geoknn` is the `geoknn` command."""

import sys

from geoknn.cli import main

sys.exit(main())

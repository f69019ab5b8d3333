import sys

from natfit.cli import main

sys.exit(main())

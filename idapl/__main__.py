import sys

from idapl.cli.main import main

sys.exit(main())

"""CoOp's command line: python train.py --trainer CoOpIDAPL ... [KEY VALUE ...]"""

import sys

from idapl.cli.train_py import main

if __name__ == "__main__":
    sys.exit(main())

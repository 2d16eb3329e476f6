"""spark-submit jobs/deliver.py --conf settings.yaml [--as-of 2025-03-10] [--out DIR]"""

import sys

from themecast.cli import main

if __name__ == "__main__":
    main(["deliver", *sys.argv[1:]])

import sys

from ddplang.shell.cli import main

sys.exit(main())

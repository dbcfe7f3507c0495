import sys

from dap_cuda.cli.main import main

sys.exit(main())

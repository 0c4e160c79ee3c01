import sys

from crackgis.cli.main import main

sys.exit(main())

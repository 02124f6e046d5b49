import sys

from napari_mrhcp.cli import main

sys.exit(main())

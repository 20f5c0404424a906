import sys

from hubport.action.step import main

sys.exit(main())

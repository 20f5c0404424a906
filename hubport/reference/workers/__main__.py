"""Starts the worker whose module is named by the only argument."""

import runpy
import sys

from . import tuning

tuning.collect_garbage_seldom()
runpy.run_module(sys.argv.pop(), run_name="__main__", alter_sys=True)

"""Programs that run an original framework and record what it computes.

They import nothing from the rest of hubport, so a fault in the converter cannot repeat itself
here and cancel out. They run on Python 3.8 and later. To write one, start from `kit`.
"""

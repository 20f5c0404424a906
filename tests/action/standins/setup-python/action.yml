name: setup-python
description: Fails, because a runner with HUBPORT_PYTHON must not need it.
runs:
  using: composite
  steps:
    - shell: bash
      run: exit 1

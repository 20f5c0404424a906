name: setup-python
description: Hands out the one Python of the tool cache that bare_runner.py made, whatever the version.
inputs:
  python-version: {description: The version that is asked for., required: true}
  update-environment: {description: Whether later steps get the Python on their paths., default: "true"}
outputs:
  python-path:
    description: The interpreter.
    value: ${{ steps.find.outputs.python-path }}
runs:
  using: composite
  steps:
    - id: find
      shell: bash
      env:
        UPDATE_ENVIRONMENT: ${{ inputs.update-environment }}
      run: bash "$GITHUB_ACTION_PATH/find-python"

name: checkout
description: Copies the lab's repository or, given a path, hubport's.
inputs:
  path: {description: Where the Action goes., default: ""}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        TARGET: ${{ inputs.path }}
      run: cp -R "$STAGE/$([ -n "$TARGET" ] && echo hubport || echo lab)/." "$GITHUB_WORKSPACE/$TARGET"

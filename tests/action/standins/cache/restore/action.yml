name: cache
description: Notes the key of a folder that it would restore.
inputs:
  path: {description: The folder., required: true}
  key: {description: Its key., required: true}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        FOLDER: ${{ inputs.path }}
        KEY: ${{ inputs.key }}
      run: test -d "$FOLDER" && echo "$KEY" >> "$STAGE/caches-to-restore"

name: upload-artifact
description: Keeps a copy of a folder.
inputs:
  name: {description: The artifact., required: true}
  path: {description: The folder., required: true}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        NAME: ${{ inputs.name }}
        FOLDER: ${{ inputs.path }}
      run: mkdir -p "$STAGE/artifacts" && cp -RT "$FOLDER" "$STAGE/artifacts/$NAME"

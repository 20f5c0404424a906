name: download-artifact
description: Brings back a folder that upload-artifact kept.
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
      run: cp -RT "$STAGE/artifacts/$NAME" "$FOLDER"

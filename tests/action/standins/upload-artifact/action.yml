name: upload-artifact
description: Keeps a copy of a folder, unless the repository's storage is used up.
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
      run: |
        if [ -e "$STAGE/storage-is-full" ]; then
          echo "Failed to CreateArtifact: Artifact storage quota has been hit." && exit 1
        fi
        mkdir -p "$STAGE/artifacts" && cp -RT "$FOLDER" "$STAGE/artifacts/$NAME"

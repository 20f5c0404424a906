name: checkout
description: Clones the lab's repository, with pointers for what is in Git LFS, or copies hubport's.
inputs:
  repository: {description: Another than the lab's., default: ""}
  ref: {description: A tag or commit., default: ""}
  path: {description: Where it goes., default: ""}
  token: {description: Reads the repository., default: "${{ github.token }}"}
runs:
  using: composite
  steps:
    - if: inputs.path
      shell: bash
      env:
        TARGET: ${{ inputs.path }}
        TOKEN: ${{ inputs.token }}
      # hubport's repository is private here, and a job's own token reads only its own repository.
      run: test "$TOKEN" = reads-hubport && cp -RT "$STAGE/hubport" "$GITHUB_WORKSPACE/$TARGET"
    - if: ${{ !inputs.path }}
      shell: bash
      env:
        REF: ${{ inputs.ref }}
        GIT_LFS_SKIP_SMUDGE: "1"
      run: |
        git clone --quiet "$STAGE/lab" "$GITHUB_WORKSPACE"
        git -C "$GITHUB_WORKSPACE" checkout --quiet "${REF:-HEAD}"
        git -C "$GITHUB_WORKSPACE" remote set-url origin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"

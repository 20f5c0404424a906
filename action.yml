name: hubport
description: Convert a checkpoint to Hugging Face format, prove that it matches, and open the Hub pull request.
branding:
  icon: upload-cloud
  color: yellow

inputs:
  command:
    description: publish, convert, verify, list, or push (publish only a folder that convert wrote).
    default: publish
  model:
    description: The Hub repo, as org/model. Without one, publish takes every model of hubport.yaml.
  from:
    description: The source, such as a path, a URL or release:ASSET.
  out:
    description: The folder that convert writes.
  config:
    description: The project's file, if it is not hubport.yaml.
  args:
    description: More flags, quoted as in a shell. Nothing in them is expanded.
  hf-token:
    description: The Hub token. By default, HF_TOKEN of the environment.
  oidc:
    description: Ask the Hub for a short-lived token for the model. The job needs the id-token permission.
    default: "false"
  github-token:
    description: The token that reads release assets.
    default: ${{ github.token }}
  release:
    description: The tag that release:ASSET refers to. By default, that of the event.
  requirements:
    description: What a bundle's class needs, one a line. A package, a folder or a .txt file of requirements.
  upgrade:
    description: Packages to take to their newest release, past hubport's own limits.
  python-version:
    description: The Python to install into.
    default: "3.11"
  cache:
    description: Keep runtimes and downloads in the Actions cache.
    default: "true"

outputs:
  verdict:
    description: passed, failed or unverified. Of several models, the worst.
    value: ${{ steps.hubport.outputs.verdict }}
  pr-url:
    description: The pull request on the Hub. Of several models, one a line.
    value: ${{ steps.hubport.outputs.pr-url }}
  commit:
    description: The Hub commit that holds the model. Of several models, one a line.
    value: ${{ steps.hubport.outputs.commit }}
  matrix:
    description: From list, the models as a job matrix.
    value: ${{ steps.hubport.outputs.matrix }}

runs:
  using: composite
  steps:
    - id: runner
      name: Look for an installed hubport
      shell: bash
      run: echo "prepared=${HUBPORT_PYTHON:+true}" >> "$GITHUB_OUTPUT"

    - id: python
      if: steps.runner.outputs.prepared != 'true'
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - id: install
      name: Install hubport
      shell: bash
      env:
        BASE_PYTHON: ${{ steps.python.outputs.python-path }}
        WITH_COMMAND: ${{ inputs.command }}
        WITH_REQUIREMENTS: ${{ inputs.requirements }}
        WITH_UPGRADE: ${{ inputs.upgrade }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action-install"

    - id: caches
      name: Name the caches
      if: inputs.cache == 'true' && inputs.command != 'list' && inputs.command != 'push'
      shell: bash
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        WITH_CONFIG: ${{ inputs.config }}
        WITH_FROM: ${{ inputs.from }}
        WITH_MODEL: ${{ inputs.model }}
        WITH_RELEASE: ${{ inputs.release }}
      run: '"$PYTHON" -P -m hubport.action.caches'

    - if: steps.caches.outputs.runtimes
      uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.caches.outputs.runtimes }}
        key: ${{ steps.caches.outputs.runtimes-key }}

    - if: steps.caches.outputs.downloads
      uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.caches.outputs.downloads }}
        key: ${{ steps.caches.outputs.downloads-key }}

    - id: hubport
      name: Run hubport
      shell: bash
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        WITH_ARGS: ${{ inputs.args }}
        WITH_COMMAND: ${{ inputs.command }}
        WITH_CONFIG: ${{ inputs.config }}
        WITH_FROM: ${{ inputs.from }}
        WITH_GITHUB_TOKEN: ${{ inputs.github-token }}
        WITH_HF_TOKEN: ${{ inputs.hf-token }}
        WITH_MODEL: ${{ inputs.model }}
        WITH_OIDC: ${{ inputs.oidc }}
        WITH_OUT: ${{ inputs.out }}
        WITH_RELEASE: ${{ inputs.release }}
      # -P: nothing in the workspace may stand in for a module of hubport.
      run: exec "$PYTHON" -P -m hubport.action

    - if: ${{ !cancelled() && steps.hubport.outputs.report }}
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ steps.hubport.outputs.report-name }}
        path: ${{ steps.hubport.outputs.report }}
        overwrite: true

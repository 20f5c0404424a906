name: hubport
description: Convert a checkpoint to Hugging Face format, prove that it matches, and open the Hub pull request.
branding:
  icon: upload-cloud
  color: yellow

inputs:
  command:
    description: publish, convert, verify, list, scan, preflight, tag, or push (publish only a folder that convert wrote).
    default: publish
  model:
    description: The Hub repo, as org/model. publish takes several, or patterns, and scan an organisation. Without one, publish, list, preflight and tag take every model of hubport.yaml.
  from:
    description: The source, such as a path, a URL or release:ASSET.
  out:
    description: The folder that convert writes.
  artifact:
    description: The name of an artifact that carries the folder from convert to push, in place of out and from.
  dry-run:
    description: Write nothing to the Hub.
    default: "false"
  fingerprint:
    description: Have convert or publish record the source and options, for preflight to compare with.
    default: "false"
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
    description: Keep runtimes in the Actions cache.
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
    description: From list, scan and preflight, the models as a job matrix. Empty if there is none.
    value: ${{ steps.hubport.outputs.matrix }}

runs:
  using: composite
  steps:
    - id: runner
      name: Look for an installed hubport, and name the artifact's folder
      shell: bash
      env:
        ARTIFACT: ${{ inputs.artifact }}
      run: |
        echo "prepared=${HUBPORT_PYTHON:+true}" >> "$GITHUB_OUTPUT"
        echo "folder=${ARTIFACT:+$(mktemp -d "$RUNNER_TEMP/hubport-model.XXXXXX")}" >> "$GITHUB_OUTPUT"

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
      name: Name the cache
      if: inputs.cache == 'true' && contains(fromJSON('["convert", "publish", "verify"]'), inputs.command)
      shell: bash
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        WITH_FROM: ${{ inputs.from }}
        WITH_MODEL: ${{ inputs.model }}
      run: '"$PYTHON" -P -m hubport.action.caches'

    - if: steps.caches.outputs.mode == 'save'
      uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.caches.outputs.runtimes }}
        key: ${{ steps.caches.outputs.runtimes-key }}

    - if: steps.caches.outputs.mode == 'restore'
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.caches.outputs.runtimes }}
        key: ${{ steps.caches.outputs.runtimes-key }}

    - name: Fetch the folder, which exists only if its conversion succeeded
      if: inputs.artifact && inputs.command == 'push'
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.runner.outputs.folder }}

    - id: hubport
      name: Run hubport
      shell: bash
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        WITH_ARGS: ${{ inputs.args }}
        WITH_COMMAND: ${{ inputs.command }}
        WITH_CONFIG: ${{ inputs.config }}
        WITH_DRY_RUN: ${{ inputs.dry-run }}
        WITH_FINGERPRINT: ${{ inputs.fingerprint }}
        WITH_FROM: ${{ inputs.command == 'push' && steps.runner.outputs.folder || inputs.from }}
        WITH_GITHUB_TOKEN: ${{ inputs.github-token }}
        WITH_HF_TOKEN: ${{ inputs.hf-token }}
        WITH_MODEL: ${{ inputs.model }}
        WITH_OIDC: ${{ inputs.oidc }}
        WITH_OUT: ${{ inputs.out || steps.runner.outputs.folder }}
        WITH_RELEASE: ${{ inputs.release }}
      # -P: nothing in the workspace may stand in for a module of hubport.
      run: exec "$PYTHON" -P -m hubport.action

    - if: inputs.artifact && inputs.command == 'convert'
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ inputs.artifact }}
        path: ${{ inputs.out || steps.runner.outputs.folder }}
        if-no-files-found: error
        compression-level: 0
        retention-days: 1
        overwrite: true

    - if: ${{ !cancelled() && steps.hubport.outputs.report }}
      # A full artifact store must not fail a publish that is done.
      continue-on-error: true
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ steps.hubport.outputs.report-name }}
        path: ${{ steps.hubport.outputs.report }}
        overwrite: true

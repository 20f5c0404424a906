# Publishes each model of the caller's hubport.yaml, on a runner of its own. See docs/action.md.
name: Publish models

on:
  workflow_call:
    inputs:
      config:
        description: The project's file.
        type: string
        default: hubport.yaml
      runs-on:
        description: The runner that converts. A model's own runs-on wins.
        type: string
        default: ubuntu-latest
      release:
        description: The tag that release:ASSET refers to. By default, that of the event.
        type: string
        default: ""
      dry-run:
        description: Do all but write to the Hub.
        type: boolean
        default: false
      oidc:
        description: Use the Hub's trusted publishers. The calling job needs the id-token permission.
        type: boolean
        default: false
      publish-args:
        description: More flags for hubport publish.
        type: string
        default: ""
      cache:
        description: Keep runtimes and downloads in the Actions cache.
        type: boolean
        default: true
    secrets:
      HF_TOKEN:
        description: Writes to the Hub. Only the push job sees it.
        required: false
      HF_READ_TOKEN:
        description: Reads private or gated sources on the Hub.
        required: false

jobs:
  list:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    outputs:
      matrix: ${{ steps.list.outputs.matrix }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Check out the Action, at the commit of this workflow
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          path: .hubport-action
          persist-credentials: false
      - id: list
        uses: ./.hubport-action
        with:
          command: list
          config: ${{ inputs.config }}

  convert:
    name: convert ${{ matrix.model }}
    needs: list
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.list.outputs.matrix) }}
    runs-on: ${{ matrix.runs-on || inputs.runs-on }}
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Check out the Action, at the commit of this workflow
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          path: .hubport-action
          persist-credentials: false
      - uses: ./.hubport-action
        with:
          command: convert
          model: ${{ matrix.model }}
          out: ${{ runner.temp }}/converted
          config: ${{ inputs.config }}
          release: ${{ inputs.release }}
          requirements: ${{ join(matrix.requirements, fromJSON('"\n"')) }}
          cache: ${{ inputs.cache }}
          hf-token: ${{ secrets.HF_READ_TOKEN }} # zizmor: ignore[secrets-outside-env]
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: hubport-model-${{ matrix.slug }}
          path: ${{ runner.temp }}/converted
          if-no-files-found: error
          compression-level: 0
          retention-days: 1
          overwrite: true

  # This job has the caller's permissions: to ask for id-token here would fail every caller
  # that does not grant it.
  push:
    name: push ${{ matrix.model }}
    needs: [list, convert]
    # One model's failure does not hold back the others.
    if: ${{ !cancelled() && needs.list.result == 'success' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.list.outputs.matrix) }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Check out the Action, at the commit of this workflow
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          path: .hubport-action
          persist-credentials: false
      - name: Fetch the folder, which exists only if its conversion succeeded
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: hubport-model-${{ matrix.slug }}
          path: ${{ runner.temp }}/converted
      - uses: ./.hubport-action
        with:
          command: push
          model: ${{ matrix.model }}
          from: ${{ runner.temp }}/converted
          config: ${{ inputs.config }}
          args: ${{ inputs.publish-args }} ${{ inputs.dry-run && '--dry-run' || '' }}
          hf-token: ${{ !inputs.dry-run && secrets.HF_TOKEN || secrets.HF_READ_TOKEN }} # zizmor: ignore[secrets-outside-env]
          oidc: ${{ inputs.oidc && !inputs.dry-run }}

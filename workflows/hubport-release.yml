# Opens a verified Hub pull request for each model of hubport.yaml that has changed.
name: Publish to the Hub

on:
  release:
    types: [published]
  workflow_dispatch:
    inputs:
      release:
        description: The tag of the release whose assets to publish.
      model:
        description: Only this model, as org/model, changed or not.
      tag:
        description: Convert nothing, and give the merged models the release's tag on the Hub.
        type: boolean

permissions:
  contents: read

# Two runs at once could each open a pull request.
concurrency: hubport-release

env:
  HUBPORT_RELEASE: ${{ inputs.release }}

jobs:
  preflight:
    runs-on: ubuntu-latest
    outputs:
      matrix: ${{ steps.hubport.outputs.matrix }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          ref: ${{ inputs.tag && inputs.release && format('refs/tags/{0}', inputs.release) || '' }}
      - id: hubport
        uses: OWNER/hubport@REF
        with:
          command: ${{ inputs.tag && 'tag' || 'preflight' }}
          model: ${{ inputs.model }}
          hf-token: ${{ secrets.HF_TOKEN }} # zizmor: ignore[secrets-outside-env]

  convert:
    name: convert ${{ matrix.model }}
    needs: preflight
    if: ${{ !cancelled() && needs.preflight.outputs.matrix != '' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.preflight.outputs.matrix) }}
    runs-on: ${{ matrix.runs-on || 'ubuntu-latest' }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: OWNER/hubport@REF
        with:
          command: convert
          fingerprint: true
          model: ${{ matrix.model }}
          requirements: ${{ join(matrix.requirements, fromJSON('"\n"')) }}
          artifact: hubport-model-${{ matrix.slug }}
          hf-token: ${{ secrets.HF_READ_TOKEN }} # zizmor: ignore[secrets-outside-env]

  push:
    name: push ${{ matrix.model }}
    needs: [preflight, convert]
    if: ${{ !cancelled() && needs.preflight.outputs.matrix != '' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.preflight.outputs.matrix) }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: OWNER/hubport@REF
        with:
          command: push
          model: ${{ matrix.model }}
          artifact: hubport-model-${{ matrix.slug }}
          hf-token: ${{ secrets.HF_TOKEN }} # zizmor: ignore[secrets-outside-env]

# Publishes each changed model of the caller's hubport.yaml, on a runner of its own. It can use
# self-hosted runners only for a caller with the same owner. See docs/action.md.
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
      model:
        description: Only this model, as org/model, changed or not.
        type: string
        default: ""
      one-job:
        description: Convert and push in one job, with no model artifact.
        type: boolean
        default: false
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
        description: Keep runtimes in the Actions cache.
        type: boolean
        default: true
    secrets:
      HF_TOKEN:
        description: Writes to the Hub. The convert job never sees it.
        required: false
      HF_READ_TOKEN:
        description: Reads private or gated sources on the Hub.
        required: false
      HUBPORT_TOKEN:
        description: Reads hubport's own repository on GitHub, if that is private.
        required: false

# list and push have the caller's permissions: to ask for id-token here would fail every caller
# that does not grant it.
jobs:
  list:
    runs-on: ubuntu-latest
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
          token: ${{ secrets.HUBPORT_TOKEN || github.token }} # zizmor: ignore[secrets-outside-env]
          persist-credentials: false
      - id: list
        uses: ./.hubport-action
        with:
          # preflight cannot tell what publish-args would change or allow.
          command: ${{ inputs.publish-args && 'list' || 'preflight' }}
          model: ${{ inputs.model }}
          config: ${{ inputs.config }}
          release: ${{ inputs.release }}
          dry-run: ${{ inputs.dry-run }}
          hf-token: ${{ !inputs.dry-run && secrets.HF_TOKEN || secrets.HF_READ_TOKEN }} # zizmor: ignore[secrets-outside-env]
          oidc: ${{ inputs.oidc && !inputs.dry-run && !inputs.publish-args }}

  convert:
    name: convert ${{ matrix.model }}
    needs: list
    if: ${{ !cancelled() && needs.list.outputs.matrix != '' && (inputs.dry-run || !inputs.one-job) }}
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
          token: ${{ secrets.HUBPORT_TOKEN || github.token }} # zizmor: ignore[secrets-outside-env]
          persist-credentials: false
      - uses: ./.hubport-action
        with:
          # A dry run may be of a pull request's code, so it stays in the job that can only read.
          command: ${{ inputs.dry-run && 'publish' || 'convert' }}
          args: ${{ inputs.dry-run && inputs.publish-args || '' }}
          dry-run: ${{ inputs.dry-run }}
          fingerprint: ${{ !inputs.publish-args }}
          model: ${{ matrix.model }}
          artifact: hubport-model-${{ matrix.slug }}
          config: ${{ inputs.config }}
          release: ${{ inputs.release }}
          requirements: ${{ join(matrix.requirements, fromJSON('"\n"')) }}
          cache: ${{ inputs.cache }}
          hf-token: ${{ secrets.HF_READ_TOKEN }} # zizmor: ignore[secrets-outside-env]

  # With one-job, this job converts too.
  push:
    name: push ${{ matrix.model }}
    needs: [list, convert]
    # One model's failure does not hold back the others.
    if: ${{ !cancelled() && needs.list.outputs.matrix != '' && !inputs.dry-run }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.list.outputs.matrix) }}
    runs-on: ${{ inputs.one-job && (matrix.runs-on || inputs.runs-on) || 'ubuntu-latest' }}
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
          token: ${{ secrets.HUBPORT_TOKEN || github.token }} # zizmor: ignore[secrets-outside-env]
          persist-credentials: false
      - uses: ./.hubport-action
        with:
          command: ${{ inputs.one-job && 'publish' || 'push' }}
          model: ${{ matrix.model }}
          artifact: hubport-model-${{ matrix.slug }}
          fingerprint: ${{ !inputs.publish-args }}
          config: ${{ inputs.config }}
          release: ${{ inputs.release }}
          requirements: ${{ inputs.one-job && join(matrix.requirements, fromJSON('"\n"')) || '' }}
          cache: ${{ inputs.cache }}
          args: ${{ inputs.publish-args }}
          hf-token: ${{ secrets.HF_TOKEN || secrets.HF_READ_TOKEN }} # zizmor: ignore[secrets-outside-env]
          oidc: ${{ inputs.oidc }}

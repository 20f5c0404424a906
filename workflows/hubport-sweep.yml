# Opens a verified pull request on each repo of an organisation that transformers 5 cannot load.
# Run it again after an interruption: what is done is skipped.
name: Convert stranded repos

on:
  workflow_dispatch:
    inputs:
      repos:
        description: An organisation, or a pattern such as org/bert-*.
        required: true

permissions: {}

# Two runs at once could each open a pull request.
concurrency: hubport-sweep

jobs:
  scan:
    runs-on: ubuntu-latest
    outputs:
      matrix: ${{ steps.hubport.outputs.matrix }}
    steps:
      - id: hubport
        uses: OWNER/hubport@REF
        with:
          command: scan
          model: ${{ inputs.repos }}
          hf-token: ${{ secrets.HF_TOKEN }} # zizmor: ignore[secrets-outside-env]

  publish:
    name: publish batch ${{ matrix.batch }}
    needs: scan
    if: ${{ needs.scan.outputs.matrix != '' }}
    strategy:
      fail-fast: false
      # All jobs share the token's rate limit.
      max-parallel: 4
      matrix: ${{ fromJSON(needs.scan.outputs.matrix) }}
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/hubport@REF
        with:
          command: publish
          model: ${{ matrix.models }}
          hf-token: ${{ secrets.HF_TOKEN }} # zizmor: ignore[secrets-outside-env]

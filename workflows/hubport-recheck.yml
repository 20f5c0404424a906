# Checks that each published model still gives the original's outputs under the newest transformers.
# GitHub disables a public repository's schedule after 60 days without activity.
name: Re-check the Hub repos

on:
  schedule:
    - cron: "23 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  list:
    runs-on: ubuntu-latest
    outputs:
      matrix: ${{ steps.list.outputs.matrix }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: list
        uses: OWNER/hubport@REF
        with:
          command: list

  verify:
    name: verify ${{ matrix.model }}
    needs: list
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.list.outputs.matrix) }}
    runs-on: ${{ matrix.runs-on || 'ubuntu-latest' }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: OWNER/hubport@REF
        with:
          command: verify
          model: ${{ matrix.model }}
          upgrade: transformers sentence-transformers
          cache: false
          hf-token: ${{ secrets.HF_READ_TOKEN }} # zizmor: ignore[secrets-outside-env]

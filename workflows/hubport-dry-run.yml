# Converts and verifies each changed model of hubport.yaml, and writes nothing to the Hub.
name: Dry run for the Hub

on:
  pull_request:
    # Add the paths of any checkpoints and model classes that the repository holds.
    paths:
      - hubport.yaml
      - .github/workflows/hubport-*.yml

permissions:
  contents: read

concurrency:
  group: hubport-dry-run-${{ github.ref }}
  cancel-in-progress: true

jobs:
  preflight:
    # Never for a fork: `class` and `requirements` in its hubport.yaml run code.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    outputs:
      matrix: ${{ steps.hubport.outputs.matrix }}
      release: ${{ steps.latest.outputs.tag }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - id: latest
        run: |
          tag=$(gh release list --exclude-drafts --limit 1 --json tagName --jq '.[].tagName')
          echo "tag=$tag" >> "$GITHUB_OUTPUT"
        env:
          GH_TOKEN: ${{ github.token }}
      - id: hubport
        uses: OWNER/hubport@REF
        with:
          command: preflight
          dry-run: true
          release: ${{ steps.latest.outputs.tag }}
          hf-token: ${{ secrets.HF_READ_TOKEN }} # zizmor: ignore[secrets-outside-env]

  dry-run:
    name: dry run ${{ matrix.model }}
    needs: preflight
    if: needs.preflight.outputs.matrix != ''
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.preflight.outputs.matrix) }}
    runs-on: ${{ matrix.runs-on || 'ubuntu-latest' }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: OWNER/hubport@REF
        with:
          model: ${{ matrix.model }}
          requirements: ${{ join(matrix.requirements, fromJSON('"\n"')) }}
          dry-run: true
          release: ${{ needs.preflight.outputs.release }}
          hf-token: ${{ secrets.HF_READ_TOKEN }} # zizmor: ignore[secrets-outside-env]

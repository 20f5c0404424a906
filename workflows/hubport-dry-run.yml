# Converts and verifies each model of hubport.yaml, and writes nothing to the Hub.
name: Dry run for the Hub

on:
  pull_request:
    # Add the paths of any checkpoints and model classes that the repository holds.
    paths:
      - hubport.yaml
      - .github/workflows/hubport-*.yml

permissions: {}

concurrency:
  group: hubport-dry-run-${{ github.ref }}
  cancel-in-progress: true

jobs:
  latest-release:
    # Never for a fork: `class` and `requirements` in its hubport.yaml run code.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    permissions:
      contents: read
    outputs:
      tag: ${{ steps.latest.outputs.tag }}
    steps:
      - id: latest
        run: |
          tag=$(gh release list --exclude-drafts --limit 1 --json tagName --jq '.[].tagName')
          echo "tag=$tag" >> "$GITHUB_OUTPUT"
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}

  dry-run:
    needs: latest-release
    uses: OWNER/hubport/.github/workflows/publish.yml@REF
    permissions:
      contents: read
    with:
      dry-run: true
      release: ${{ needs.latest-release.outputs.tag }}
    secrets:
      HF_READ_TOKEN: ${{ secrets.HF_READ_TOKEN }}

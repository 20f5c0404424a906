# Opens a verified Hub pull request for each model of hubport.yaml.
name: Publish to the Hub

on:
  release:
    types: [published]
  workflow_dispatch:
    inputs:
      release:
        description: The tag of the release whose assets to publish.

permissions: {}

# Two runs at once could each open a pull request.
concurrency: hubport-release

jobs:
  publish:
    uses: OWNER/hubport/.github/workflows/publish.yml@REF
    permissions:
      contents: read
      # id-token: write  # with `oidc: true`, in place of HF_TOKEN
    with:
      release: ${{ inputs.release }}
      runs-on: ubuntu-latest
    secrets:
      HF_TOKEN: ${{ secrets.HF_TOKEN }}
      HF_READ_TOKEN: ${{ secrets.HF_READ_TOKEN }}

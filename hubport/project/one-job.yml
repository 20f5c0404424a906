  publish:
    name: publish ${{ matrix.model }}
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
          model: ${{ matrix.model }}
          requirements: ${{ join(matrix.requirements, fromJSON('"\n"')) }}
          fingerprint: true
          hf-token: ${{ secrets.HF_TOKEN }} # zizmor: ignore[secrets-outside-env]

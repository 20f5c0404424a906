name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Allow the network namespace that act runs in
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  # A verified conversion in each runtime. The other tests need x86-64 Linux, or show nothing new here.
  arm:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - name: Install hubport, with the CPU build of torch
        run: |
          python -m venv .venv
          .venv/bin/pip install --quiet uv
          .venv/bin/uv pip install --python .venv --torch-backend=cpu torch==2.13.0 --editable '.[dev]'
      - name: Test
        run: >-
          .venv/bin/pytest
          tests/families/fairseq/test_roberta.py::test_matches_fairseq
          tests/families/pytorch/test_colbert.py::test_parity_passes
          tests/reference/test_tf1_research.py::test_a_conversion_passes_against_its_own_graph
          tests/families/fairseq/test_wavlm.py::test_matches_its_authors_code
          tests/families/fairseq/test_s2t.py::test_matches_fairseq_from_the_waveform
          tests/families/fairseq/test_esm.py::test_esm2_matches_fair_esm
          tests/families/pytorch/test_pylate.py::test_modernbert_matches_pylate
          tests/families/tf1/test_t5.py::test_matches_mesh_tensorflow
          tests/families/flax/test_transformers.py::test_it_conforms
          tests/parity/test_memory.py
          tests/test_staging.py

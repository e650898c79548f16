name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4

      - name: Install Rust
        run: |
          rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt
          rustup default 1.95.0

      - uses: Swatinem/rust-cache@v2

      # The test peers need it, OpenClaw's own CLI at 24.16 or later.
      - uses: actions/setup-node@v4
        with:
          node-version: '>=24.16 <25'

      # Ubuntu lets a user make a user namespace but not use it. The sandbox and tests/isolate both need one.
      - name: Allow user namespaces
        if: runner.os == 'Linux'
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0

      - name: Install the system's peers
        if: runner.os == 'Linux'
        run: sudo env CI=true tests/peers/install-system

      - run: cargo fmt --all --check
      - run: cargo clippy --workspace --all-targets -- -D warnings
      - run: tests/run
        env:
          # Some peers exist only for Linux. Elsewhere their tests are skipped by name.
          CI: ${{ runner.os == 'Linux' && 'true' || '' }}

name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          # `cargo xtask check-api` builds the released commit.
          fetch-depth: 0
          persist-credentials: false
      - name: Use the oldest Rust that is supported
        run: rustup default "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)"
      - name: Allow the user namespaces that Codex's sandbox needs
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  # The tiers that need no /proc. The job above runs them on Linux.
  portable:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: macos-15, tiers: unit process }
          - { runner: windows-2025, tiers: unit }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Use the oldest Rust that is supported
        shell: bash
        run: rustup default "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)"
      - run: cargo xtask test ${{ matrix.tiers }}

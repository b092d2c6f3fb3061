# Builds the files of a release, and keeps them as artifacts. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  dist:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Use the oldest Rust that is supported
        shell: bash
        run: rustup default "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)"
      - name: Allow the user namespaces that Codex's sandbox needs
        if: runner.os == 'Linux'
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - if: runner.os != 'Windows'
        run: cargo xtask dist --demo
      # The demo's command is written for a Unix shell.
      - if: runner.os == 'Windows'
        run: cargo xtask dist
      - uses: actions/upload-artifact@v4
        with:
          name: subagent-${{ runner.os }}-${{ runner.arch }}
          path: target/dist/*
          if-no-files-found: error

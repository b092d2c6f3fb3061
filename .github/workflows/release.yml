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
        # The older Ubuntu, since the program needs the glibc that it was built with.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Use the oldest Rust that is supported
        shell: bash
        run: rustup default "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)"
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

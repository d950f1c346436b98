name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      CARGO_INCREMENTAL: "0"
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false

      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt --no-self-update
          rustup default 1.95

      # The scripts take Gitea and actionlint from conda-forge.
      - name: Install micromamba
        uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none

      # For the sandbox's tests and scripts/check-agents.
      - name: Allow user namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0

      - name: Cache the dependencies
        uses: actions/cache@v5
        with:
          path: |
            ~/.cargo/registry
            target/debug/.fingerprint
            target/debug/build
            target/debug/deps
          key: ci-1.95-${{ hashFiles('Cargo.lock', 'Cargo.toml') }}

      - run: .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 30
    env:
      CARGO_INCREMENTAL: "0"
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal --no-self-update
          rustup default 1.95

      - run: cargo test --locked --package qrspi-agent --package qrspi-io

      - run: cargo run --locked -- demo

      - name: Check that the sandbox confines verify
        run: |
          qrspi=$PWD/target/debug/qrspi
          export HOME=$RUNNER_TEMP/home
          mkdir -p "$HOME/.aws" "$HOME/project/.qrspi"
          echo dummy >"$HOME/.aws/credentials"
          echo plain >"$HOME/notes"
          git config --global user.name Test
          git config --global user.email test@example.com
          cd "$HOME/project"
          git init --quiet --initial-branch main

          # Usage: doctor VERIFY [CONFIG_LINE]
          doctor() {
            printf '%s\n' "verify = '$1'" 'agent = { kind = "command", command = ["true"] }' "${2:-}" >.qrspi/config.toml
            git add .
            git commit --quiet --message "Set verify"
            "$qrspi" doctor
          }

          doctor 'grep plain ~/notes && touch in-the-worktree'
          for probe in 'touch ~/written' 'grep dummy ~/.aws/credentials'; do
            if found=$(doctor "$probe"); then
              echo "the sandbox allowed: $probe" >&2
              exit 1
            fi
            echo "$found"
            grep -q 'under sandbox-exec' <<<"$found"
            grep -q 'Operation not permitted' <<<"$found"
            doctor "$probe" 'sandbox.mode = "off"'
          done

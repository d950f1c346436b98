# Written by `qrspi init --actions` (qrspi __VERSION__), and yours to edit.
# docs/actions.md in qrspi's source lists the App, variables and secrets that it needs.

# Keep this name. Runs for reviews show among a PR's checks, and qrspi knows by it not to wait for itself.
name: qrspi

on:
  pull_request_review:
    types: [submitted, dismissed]
  pull_request_review_comment:
    types: [created]
  issue_comment:
    types: [created]
  # For all that starts no run here: new tickets, finished checks, resolved threads and people's pushes.
  schedule:
    - cron: "11,41 * * * *"
  workflow_dispatch:

# Only for the checkout. qrspi commits and writes as the App, because pushes with the workflow's own token start no CI.
permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  list:
    # Only a PR that an App has opened can be qrspi's.
    if: >-
      github.event_name == 'schedule' || github.event_name == 'workflow_dispatch' ||
      (github.event.sender.type != 'Bot' &&
        ((github.event.issue.pull_request && github.event.issue.user.type == 'Bot') ||
          (github.event.pull_request.head.repo.full_name == github.repository &&
            github.event.pull_request.user.type == 'Bot')))
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    # A review sends an event for each of its comments, and one listing serves them all.
    concurrency:
      group: qrspi-list
      cancel-in-progress: false
    outputs:
      tickets: ${{ steps.list.outputs.tickets }}
    steps:
      - &checkout
        name: Check out trunk
        uses: actions/checkout@v6
        with:
          ref: __TRUNK__
          fetch-depth: 0
          persist-credentials: false

      - &restore
        name: Restore qrspi from the cache
        id: cache
        uses: actions/cache/restore@v5
        with: &cached
          path: ~/.cargo/bin/qrspi
          key: qrspi-${{ vars.QRSPI_SOURCE }}-${{ vars.QRSPI_REVISION }}-ubuntu-24.04

      - &install
        name: Install qrspi
        if: steps.cache.outputs.cache-hit != 'true'
        env:
          QRSPI_SOURCE: ${{ vars.QRSPI_SOURCE }}
          QRSPI_REVISION: ${{ vars.QRSPI_REVISION }}
        run: |
          if [[ -z $QRSPI_SOURCE || -z $QRSPI_REVISION ]]; then
            echo "::error::Set the repository variables QRSPI_SOURCE, to the git URL of qrspi's source," \
              "and QRSPI_REVISION, to a commit or a tag such as v__VERSION__."
            exit 1
          fi
          rustup toolchain install 1.95 --profile minimal --no-self-update
          cargo +1.95 install --locked --git "$QRSPI_SOURCE" --rev "$QRSPI_REVISION" qrspi

      # Only this job saves it, so nothing that an agent has touched is cached.
      - name: Save qrspi to the cache
        if: steps.cache.outputs.cache-hit != 'true'
        uses: actions/cache/save@v5
        with: *cached

      - name: List the tickets that can act
        id: list
        env:
          GITHUB_APP_ID: ${{ vars.QRSPI_APP_ID }}
          GITHUB_APP_PRIVATE_KEY: ${{ secrets.QRSPI_APP_PRIVATE_KEY }}
          LINEAR_API_KEY: ${{ secrets.LINEAR_API_KEY }} # if linear
        run: |
          if [[ -z $GITHUB_APP_ID || -z $GITHUB_APP_PRIVATE_KEY ]]; then
            echo "::error::Set the repository variable QRSPI_APP_ID and the secret QRSPI_APP_PRIVATE_KEY."
            exit 1
          fi
          if ! tickets=$(qrspi batch --list --json); then
            [[ -n $tickets ]] || exit 1
            echo "::warning::Some tickets could not be read; this step's log says why. The others go ahead."
          fi
          echo "$tickets"
          echo "tickets=$tickets" >>"$GITHUB_OUTPUT"

  work:
    needs: list
    if: needs.list.outputs.tickets != '[]'
    strategy:
      fail-fast: false
      max-parallel: 4
      matrix:
        ticket: ${{ fromJSON(needs.list.outputs.tickets) }}
    runs-on: ubuntu-24.04
    # Well above --max-time, since an action that has begun is finished, with all its attempts.
    timeout-minutes: 360
    concurrency:
      group: qrspi-${{ matrix.ticket }}
      cancel-in-progress: false
    steps:
      - *checkout
      - *restore
      - *install

      - name: Install the sandbox and the agent
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap
          # Ubuntu's AppArmor policy denies bubblewrap the user namespace that it needs.
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          bwrap --unshare-user --ro-bind / / true
          npm install -g @anthropic-ai/claude-code@2.1 # if claude
          npm install -g @openai/codex@0.177 # if codex

      # Add steps here for the tools that `setup`, `verify` or a command agent need.

      - name: Work the ticket
        env:
          TICKET: ${{ matrix.ticket }}
          GITHUB_APP_ID: ${{ vars.QRSPI_APP_ID }}
          GITHUB_APP_PRIVATE_KEY: ${{ secrets.QRSPI_APP_PRIVATE_KEY }}
          LINEAR_API_KEY: ${{ secrets.LINEAR_API_KEY }} # if linear
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }} # if claude
          CLAUDE_CODE_OAUTH_TOKEN: ${{ secrets.CLAUDE_CODE_OAUTH_TOKEN }} # if claude
          CODEX_API_KEY: ${{ secrets.CODEX_API_KEY }} # if codex
        # With exec, the signal that cancels the job reaches qrspi, which stops its agent.
        run: exec qrspi work "$TICKET" --max-time 2h

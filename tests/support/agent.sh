#!/bin/sh
# The tests' agent. It notes what it was given under $TEST_DIR, does its step plainly, and then runs the test's own
# script for the step, if there is one.
set -eu
step=$QRSPI_STEP${QRSPI_SLICE:+-$QRSPI_SLICE}
echo "$QRSPI_TICKET $step" >>"$TEST_DIR/runs"
cat >"$TEST_DIR/prompts/$QRSPI_TICKET-$step"
slices=$(seq "$(cat "$TEST_DIR/slices")")

sections() {
    for section in "$@"; do printf '## %s\n\nThe %s of %s.\n\n' "$section" "$section" "$step"; done
}

case $QRSPI_STEP in
questions) printf '## Questions\n\nQ1. What is there?\n' ;;
research) printf '## Q1: What is there?\n\nA page: README.md:1\n\n## Patterns\n\nNone.\n' ;;
design) sections "Current State" "Desired End State" Decisions Risks "Open Questions" ;;
structure)
    sections Contracts
    for n in $slices; do printf '## Slice %s: Part %s\n\nstructure-of-slice-%s\n\n' "$n" "$n" "$n"; done
    ;;
plan | branch-plan | test-plan)
    sections Scope
    for n in $slices; do
        printf '## Slice %s: Part %s\n\nplan-of-slice-%s\n\n' "$n" "$n" "$n"
        echo "Done when: \`grep -q works $QRSPI_TICKET-$n.txt\`"
    done
    ;;
worktree) for n in $slices; do printf '## Slice %s: Part %s\n\norder-of-slice-%s\n\n' "$n" "$n" "$n"; done ;;
implement | fix | code | features | heal)
    echo works >"$QRSPI_TICKET-$QRSPI_SLICE.txt"
    if [ "$QRSPI_STEP" = heal ]; then sections Causes Changed Results; else sections Done Deviations Notes; fi
    printf '## Commit message\n\nMake part %s work\n\nIt did not before.\n' "$QRSPI_SLICE"
    ;;
stories) sections Goal Stories "Out of Scope" "Open Questions" ;;
test-cases) sections Cases "Not Covered" ;;
technical-design) sections "Current State" Approach Contracts Decisions Risks "Open Questions" ;;
explore) sections Behaviour "Test Setup" "Existing Coverage" Surprises ;;
tests) sections Coverage Results Fixes ;;
review) sections Findings Checked ;;
refine) sections Changed Declined Results ;;
critic) printf '1. PASS: Yes.\n2. PASS: Yes.\n' ;;
pr) sections Summary "Acceptance Criteria" Testing Risks ;;
revise)
    if [ -n "$QRSPI_SLICE" ]; then
        echo revised >>"$QRSPI_TICKET-$QRSPI_SLICE.txt"
    elif [ -f "$QRSPI_ARTIFACTS/design.md" ]; then
        echo revised >>"$QRSPI_ARTIFACTS/design.md"
    else
        echo revised >>"$QRSPI_ARTIFACTS/worktree.md"
    fi
    sed -n 's/^<comment id="\([^"]*\)".*/## \1\n\nAnswer to \1.\n/p' "$TEST_DIR/prompts/$QRSPI_TICKET-$step"
    ;;
amend)
    # It changes nothing unless the test's own script does.
    echo "I have looked at the changes."
    ;;
conflict)
    grep -rl '^<<<<<<<' . ${QRSPI_ARTIFACTS:+"$QRSPI_ARTIFACTS"} | while read -r file; do
        resolved=$(sed '/^<<<<<<</d; /^=======/d; /^>>>>>>>/d' "$file")
        printf '%s\n' "$resolved" >"$file"
    done
    echo "I kept both."
    ;;
esac >"$QRSPI_OUTPUT"

for script in "$TEST_DIR/on/$step" "$TEST_DIR/on/any"; do
    # shellcheck source=/dev/null
    if [ -f "$script" ]; then . "$script"; fi
done

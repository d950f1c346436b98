#!/bin/sh
# The agent of the page's demo: canned answers, and no model. Each ticket gets a script of its own, so none conflict.
set -eu
prompt=$(cat)
case $QRSPI_TICKET in
T-1) name=thank words="Thank you" ;;
T-2) name=welcome words="Welcome aboard" ;;
T-3) name=cheer words="Keep going" ;;
T-4) name=remind words="Mind the time" ;;
T-5) name=goodbye words="Goodbye" ;;
T-6) name=congratulate words="Well done" ;;
*) name=say-$QRSPI_TICKET words="Good day" ;;
esac

# The tickets that begin while the page is open take their time, so that there is something to watch.
case $QRSPI_TICKET in
T-[123]) ;;
*)
    echo "Reading greet.sh and test.sh"
    sleep 1
    echo "Writing the result of $QRSPI_STEP"
    ;;
esac
exec >"$QRSPI_OUTPUT"

case $QRSPI_STEP in
questions)
    printf '## Questions\n\nQ1. How does a script speak?\n\nQ2. How is one tested?\n'
    ;;
research)
    cat <<EOF
## Q1: How does a script speak?

By one echo, with fixed text: \`greet.sh:2\`.

## Q2: How is one tested?

Its whole output is compared with a string: \`test.sh:3\`.

## Patterns

Plain POSIX shell, with one script for each thing to say.
EOF
    ;;
design)
    cat <<EOF
# Design: $name.sh

## Current State

The only script greets the world, with fixed text (\`greet.sh:2\`).

## Desired End State

A new script stands beside it, and takes a name.

| Command | Prints |
|---|---|
| \`$name.sh Ada\` | $words, Ada! |
| \`$name.sh\` | $words, friend! |

## Risks

A name with spaces must be quoted.

## Open Questions

None.

## Decisions

- It is a script of its own, so that no caller of \`greet.sh\` breaks.
- The name is a plain argument, since it is the only one.
EOF
    ;;
structure)
    printf '## Contracts\n\n- The name is the first argument.\n\n## Slice 1: Add %s.sh\n\nIt speaks to a name.\n' "$name"
    ;;
plan)
    cat <<EOF
## Slice 1: Add $name.sh

1. Write $name.sh, with "friend" for a missing name.
2. Test both cases in $name.test.sh.

Done when: \`sh $name.sh Ada | grep -q Ada\`
EOF
    ;;
worktree)
    printf '## Slice 1: Add %s.sh\n\nLoad greet.sh and test.sh. Write the test first.\n' "$name"
    ;;
implement)
    question="Should it end with an exclamation mark, as greet.sh does? I would."
    case "$QRSPI_TICKET $prompt" in
    *"$question"* | T-[12456]" "*) ;;
    *)
        echo "$question" >"$QRSPI_ASK"
        exit
        ;;
    esac
    cat >"$name.sh" <<EOF
#!/bin/sh
# Usage: $name.sh [NAME]
set -eu

if [ \$# -gt 1 ]; then
    echo "put a name with spaces in quotes" >&2
    exit 2
fi
echo "$words, \${1:-friend}!"
EOF
    cat >"$name.test.sh" <<EOF
#!/bin/sh
set -eu
test "\$(sh $name.sh Ada)" = "$words, Ada!"
test "\$(sh $name.sh)" = "$words, friend!"
EOF
    printf '## Done\n\nThe script and its test.\n\n## Deviations\n\nNone.\n\n## Notes\n\nNone.\n'
    printf '\n## Commit message\n\nAdd %s.sh\n\nIt speaks to the name that it is given, or to a friend.\n' "$name"
    ;;
pr)
    printf '## Summary\n\nAdds %s.sh.\n\n## Acceptance Criteria\n\nMet.\n\n' "$name"
    printf '## Testing\n\nWith a name and without.\n\n## Risks\n\nNone.\n'
    ;;
revise)
    if [ -n "${QRSPI_SLICE:-}" ]; then
        echo "# A real agent would have made the change that you asked for." >>"$name.sh"
    elif [ ! -e "$QRSPI_ARTIFACTS/plan.md" ]; then
        echo "- A real agent would have written here what you asked for." >>"$QRSPI_ARTIFACTS/design.md"
    fi
    echo "Noted. I am a script, so this is all that I can do about it."
    ;;
amend)
    echo "Nothing here has to change."
    ;;
*)
    echo "The demo's agent has no canned answer for $QRSPI_STEP." >&2
    exit 1
    ;;
esac

#!/bin/sh
# The demo's agent: canned answers, and no model. A real command agent has the same duties. It reads the prompt on
# standard input, edits files in its working directory, and writes $QRSPI_OUTPUT.
set -eu
prompt=$(cat)
case $prompt in
*--loud*) option=--loud ;;
*) option=--shout ;;
esac
exec >"$QRSPI_OUTPUT"

rename_option() {
    for file; do
        renamed=$(sed 's/--shout/--loud/g' "$file")
        printf '%s\n' "$renamed" >"$file"
    done
}

case $QRSPI_STEP$QRSPI_SLICE in
questions)
    cat <<EOF
## Questions

Q1. Where is the greeting printed?

Q2. How is it tested?
EOF
    ;;
research)
    cat <<EOF
## Q1: Where is the greeting printed?

By one echo, with fixed text and no arguments: \`greet.sh:2\`.

## Q2: How is it tested?

Its whole output is compared with a string: \`test.sh:3\`.

## Patterns

Plain POSIX shell, with one line for each test.
EOF
    ;;
design)
    cat <<EOF
# Design: greet people by name

## Current State

The greeting is fixed text (\`greet.sh:2\`).

## Desired End State

\`greet.sh Ada\` prints "Hello, Ada!", and \`--shout\` prints it in capitals.

## Risks

Scripts that pass a stray argument will see it in the greeting.

## Open Questions

None.

## Decisions

- The name is a plain argument, since it is the only one.
EOF
    ;;
revise)
    design=$QRSPI_ARTIFACTS/design.md
    if [ "$option" = --loud ]; then
        rename_option "$design"
        echo "The option is now --loud."
    else
        echo "- With no name it still greets the world, so that no caller breaks." >>"$design"
        echo "It greets the world, as it does today. I added that to the decisions."
    fi
    ;;
amend)
    rename_option "$QRSPI_ARTIFACTS"/*.md
    echo "Slice 2 now adds --loud. Slice 1 is as it was."
    ;;
amend2)
    rename_option greet.sh test.sh
    echo "The option is now --loud, in greet.sh and its test."
    printf '\n## Summary\n\nWith --loud, it greets in capitals.\n'
    printf '\n## Commit message\n\nAdd --loud, to greet in capitals\n'
    ;;
structure)
    cat <<EOF
## Contracts

- \`NAME\` is the last argument (slice 1).
- \`$option\` comes first (slice 2).

## Slice 1: Take a name

The script greets the name that it is given.

## Slice 2: Greet in capitals

The script can greet in capitals.
EOF
    ;;
plan)
    cat <<EOF
## Slice 1: Take a name

1. In greet.sh, use the first argument, or "world".
2. Test it in test.sh.

Allows: test.sh

Done when: \`sh greet.sh Ada | grep -q Ada\`

## Slice 2: Greet in capitals

1. In greet.sh, pass the greeting through tr after $option.
2. Test it in test.sh.

Allows: test.sh

Done when: \`sh greet.sh $option Ada | grep -q ADA\`
EOF
    ;;
worktree)
    printf '## Slice %s\n\nLoad greet.sh and test.sh. Write the test first.\n\n' "1: Take a name" "2: Greet in capitals"
    ;;
implement1)
    cat >greet.sh <<'EOF'
#!/bin/sh
echo "Hello, ${1:-world}!"
EOF
    cat >>test.sh <<'EOF'
test "$(sh greet.sh Ada)" = "Hello, Ada!"
EOF
    printf '## Done\n\nIt takes a name.\n\n## Deviations\n\nNone.\n\n## Notes\n\nThe name is the first argument.\n'
    printf '\n## Commit message\n\nGreet by name\n\nThe first argument takes the place of "world".\n'
    ;;
implement2)
    case $prompt in
    *"the name too"*) ;;
    *)
        echo "Should $option put the name in capitals as well? I would." >"$QRSPI_ASK"
        exit
        ;;
    esac
    cat >greet.sh <<EOF
#!/bin/sh
if [ "\${1:-}" = $option ]; then
    sh "\$0" "\${2:-}" | tr '[:lower:]' '[:upper:]'
else
    echo "Hello, \${1:-world}!"
fi
EOF
    echo "test \"\$(sh greet.sh $option Ada)\" = \"HELLO, ADA!\"" >>test.sh
    printf '## Done\n\nIt can greet in capitals.\n\n## Deviations\n\nNone.\n\n## Notes\n\nNone.\n'
    printf '\n## Commit message\n\nAdd %s, to greet in capitals\n' "$option"
    ;;
pr*)
    cat <<EOF
## Summary

greet.sh takes a name, and $option.

## Acceptance Criteria

Both are met.

## Testing

\`sh test.sh\` covers no name, a name, and $option.

## Risks

Nobody can be greeted as "$option".
EOF
    ;;
*)
    echo "The demo's agent has no canned answer for $QRSPI_STEP." >&2
    exit 1
    ;;
esac

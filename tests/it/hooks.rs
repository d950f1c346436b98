//! The clone's `pre-commit` and `commit-msg` hooks, on a slice.

use crate::support::{Backend, User, World};

fn with_hook(path: &str, script: &str) -> World {
    let world = World::quick();
    world.write(path, format!("#!/bin/sh\n{script}\n"));
    world.sh(&format!("chmod +x {path}"));
    world
}

crate::under_each_sandbox!(a_refusal_goes_back_to_the_agent_and_nothing_refused_is_pushed);
fn a_refusal_goes_back_to_the_agent_and_nothing_refused_is_pushed(backend: Backend, user: User) {
    let hook = r#"cat "$QRSPI_CHECKOUT/private" 2>/dev/null; touch "$HOME/escaped" 2>/dev/null; "$(dirname "$0")/../../tools/scan""#;
    let mut world = with_hook(".git/hooks/pre-commit", hook);
    world.write(
        "tools/scan",
        "#!/bin/sh\n! git diff --cached | grep FORBIDDEN\n",
    );
    world.sh("chmod +x tools/scan; echo PRIVATE >private");
    world.configure_strictly("pipeline = 'quick'\nmax_attempts = 2", "");
    world.on("fix-1", "echo FORBIDDEN >key");
    world.use_backend(backend);
    world.run_as(user);

    world
        .qrspi("work T-1")
        .fails(1, "the pre-commit hook exited with status 1");
    let prompt = world.prompt("fix-1");
    assert!(
        prompt.contains("+FORBIDDEN") && !prompt.contains("PRIVATE"),
        "{prompt}"
    );
    assert!(
        !world
            .git(&format!("-C {} log --all --patch", world.origin))
            .contains("FORBIDDEN")
    );
    assert!(!world.path("home/escaped").exists());

    world.on("fix-1", "");
    world.qrspi("resume T-1").ok();
    world.finish();
}

#[test]
fn a_hook_that_mends_the_files_costs_no_attempt() {
    let world = with_hook(
        ".husky/_/pre-commit",
        r#"sh "$(dirname "$(dirname "$0")")/pre-commit""#,
    );
    world.write(
        ".husky/pre-commit",
        "! grep -qs works T-1-1.txt || { echo WORKS >T-1-1.txt; exit 1; }",
    );
    world.git("config core.hooksPath .husky/_");
    world.finish();
    assert_eq!(
        (world.runs_of("fix-1"), world.file("main", "T-1-1.txt")),
        (1, "WORKS".into())
    );
}

#[test]
fn one_that_cannot_start_is_a_wait_that_spends_nothing() {
    let world = with_hook(".git/hooks/pre-commit", "exec scanner");
    assert!(world.qrspi("doctor").stdout.contains("✗ hooks"));
    let standing = world.work();
    assert!(
        standing.starts_with("needs_human: the pre-commit hook exited with status 127"),
        "{standing}"
    );
    assert!(
        standing.contains("`hooks = false`") && world.runs().is_empty(),
        "{standing}"
    );
    assert_eq!((world.idle(), world.next()), (standing.clone(), standing));

    world.configure("pipeline = 'quick'\nhooks = false");
    world.finish();
}

#[test]
fn one_that_cannot_start_only_on_real_changes_costs_no_second_run() {
    let world = with_hook(
        ".git/hooks/pre-commit",
        "git diff --cached --quiet || scanner",
    );
    world.work_until("needs_human");
    world.idle();
    world.sh(r#"ln -s /bin/true "$TEST_DIR/bin/scanner""#);
    world.finish();
    assert_eq!(world.runs(), ["fix-1"]);
}

#[test]
fn commit_msg_may_edit_the_message_and_its_refusal_needs_a_person() {
    let world = with_hook(
        ".git/hooks/commit-msg",
        r#"grep -q '^fix: ' "$1" && printf '\nChange-Id: I1\n' >>"$1""#,
    );
    assert!(
        world
            .work()
            .contains("the commit-msg hook refuses the message \"T-1: Title of T-1\"")
    );
    assert!(world.runs().is_empty());
    world.write(".qrspi-templates/commits/step.md", "fix: {{ title }}");
    // The agent is told why its own message is refused, and writes another.
    let mend = r#"! grep -q 'hook refuses' "$TEST_DIR/prompts/T-1-fix-1" || sed -i 's/^Make/fix: make/' "$QRSPI_OUTPUT""#;
    world.on("fix-1", mend);
    world.work_until("review");
    assert_eq!(
        world.at("T-1/slice-1", "log -1 --format=%B @"),
        "fix: make part 1 work\n\nIt did not before.\n\nTicket: T-1\n\nChange-Id: I1"
    );
}

crate::under_each_sandbox!(a_hook_finds_the_clones_settings_its_other_hooks_and_a_branch);
fn a_hook_finds_the_clones_settings_its_other_hooks_and_a_branch(backend: Backend, user: User) {
    let dispatcher = r#"set -e; git symbolic-ref --short HEAD
        for hook in "$(git rev-parse --git-dir)"/hooks/pre-commit.d/*; do [ ! -x "$hook" ] || "$hook"; done"#;
    let mut world = with_hook(".git/hooks/pre-commit", dispatcher);
    let scan = r#"#!/bin/sh
        git config scanner.apikey; cat "$QRSPI_CHECKOUT"/scripts/.e* "$QRSPI_CHECKOUT"/scripts/*.local 2>/dev/null
        pattern=$(git config --local secrets.patterns) || exit 0
        ! git diff --cached | grep "$pattern""#;
    world.write("scripts/scan", scan);
    world.sh("chmod +x scripts/scan; printf '.env\n*.local\n' >.gitignore
        echo PRIVATE >scripts/.env; echo PRIVATE >scripts/notes.local
        mkdir .git/hooks/pre-commit.d; ln -s ../../../scripts/scan .git/hooks/pre-commit.d
        git config secrets.patterns FORBIDDEN; git config scanner.apikey PRIVATE");
    world.configure_strictly("pipeline = 'quick'\nmax_attempts = 2", "");
    world.on(
        "fix-1",
        "git config secrets.patterns || echo FORBIDDEN >key",
    );
    world.use_backend(backend);
    world.run_as(user);

    world
        .qrspi("work T-1")
        .fails(1, "the pre-commit hook exited with status 1");
    let prompt = world.prompt("fix-1");
    assert!(prompt.contains("T-1/work\n"), "{prompt}");
    assert!(prompt.contains("+FORBIDDEN"), "{prompt}");
    assert!(!prompt.contains("PRIVATE"), "{prompt}");
}

#[test]
fn one_that_hides_the_status_of_a_missing_program_costs_no_second_run() {
    let world = with_hook(
        ".git/hooks/pre-commit",
        "git diff --cached --quiet || scanner || exit 1",
    );
    world.work_until("needs_human");
    world.sh(r#"ln -s /bin/true "$TEST_DIR/bin/scanner""#);
    world.finish();
    assert_eq!(world.runs(), ["fix-1"]);
}

#[test]
fn hooks_in_the_repository_are_protected_wherever_they_are() {
    let world = with_hook("tools/hooks/pre-commit", "true");
    world.configure("pipeline = 'quick'\nmax_attempts = 1");
    world.share();
    world.git("config core.hooksPath tools/hooks");
    world.on("fix-1", "echo 'exit 0' >tools/hooks/pre-commit");
    world.qrspi("work T-1").fails(
        1,
        "the ticket does not allow changes to tools/hooks/pre-commit",
    );
}

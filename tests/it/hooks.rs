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
    world.work_until("review");
    assert_eq!(
        world.at("T-1/slice-1", "log -1 --format=%B @"),
        "fix: Title of T-1\n\nChange-Id: I1"
    );
}

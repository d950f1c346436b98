//! Bad input gets an error with a next step, and changes nothing.

use insta::assert_snapshot;

use crate::support::{Run, World};

/// Runs qrspi, and asserts that it leaves the refs and the checkout as they were.
#[track_caller]
fn refused(world: &World, args: &str) -> Run {
    let state = || world.sh("git for-each-ref; git status --short --ignored; ls -A");
    let before = state();
    let run = world.qrspi(args);
    assert_eq!(state(), before, "{run}");
    run
}

#[test]
fn not_a_repository() {
    let run = World::bare_ground()
        .qrspi("work T-1")
        .fails(2, "error: $ROOT/repo is not in a git repository");
    assert!(run.stderr.ends_with(
        "hint: go to your project, or name it with -C DIR; `qrspi demo` makes a sample\n"
    ));
    World::bare_ground()
        .qrspi("-C nowhere status")
        .fails(2, "$ROOT/repo/nowhere is not a folder");
}

#[test]
fn a_guessed_command_points_to_the_real_one() {
    let world = World::new();
    for (guess, real) in [
        ("approve", "review TICKET --approve"),
        ("ticket show", "show TICKET"),
        ("merge", "work TICKET"),
    ] {
        refused(&world, &format!("{guess} T-1")).fails(2, &format!("qrspi {real}\n"));
    }
}

#[test]
fn no_commits_yet() {
    let world = World::bare_ground();
    world.git("init --quiet");
    world.ticket("T-1", "");
    assert_snapshot!(refused(&world, "work T-1"), @"
    error: this repository has no commits yet
    hint: make a first commit, such as `git commit --allow-empty -m Start`
    [exit 2]
    ");
}

#[test]
fn no_git_identity() {
    let world = World::new();
    world.sh("git config --global --remove-section user; git config user.useConfigOnly true");
    assert_snapshot!(refused(&world, "work T-1"), @r#"
    error: git does not know who you are
    hint: run `git config user.name "Your Name"` and `git config user.email you@example.com`
    [exit 2]
    "#);
}

#[test]
fn an_unknown_or_malformed_ticket_id() {
    let world = World::new();
    assert_snapshot!(refused(&world, "work T-9"), @"
    error: there is no ticket T-9
    hint: `qrspi ticket list` shows the tickets, and `qrspi ticket new --title TEXT` makes one
    [exit 2]
    ");
    assert_snapshot!(refused(&world, "work ../T-1"), @r#"
    error: "../T-1" is not a ticket id
    hint: an id is letters, a hyphen and a number, like T-1; `qrspi ticket list` shows yours
    [exit 2]
    "#);
    for command in [
        "status",
        "review",
        "show",
        "log",
        "resume",
        "ticket select",
        "batch --ticket",
    ] {
        assert!(
            refused(&world, &format!("{command} T-9"))
                .stderr
                .contains("there is no ticket T-9"),
            "{command}"
        );
        refused(&world, &format!("{command} T")).fails(2, "is not a ticket id");
    }
}

#[test]
fn a_ticket_that_does_not_parse() {
    let world = World::new();
    world.write(".qrspi/tickets/T-1.md", "---\nstatus: selected\n# Title");
    assert_snapshot!(refused(&world, "work T-1"), @"
    error: .qrspi/tickets/T-1.md is not a valid ticket
      caused by: its front matter has no closing ---
    hint: mend the file, and run again
    [exit 2]
    ");
    world.write(".qrspi/tickets/T-1.md", "x".repeat(2 << 20));
    refused(&world, "work T-1").fails(2, "it is over the limit of 1 MiB");
}

#[test]
fn a_misspelt_config_key() {
    let world = World::new();
    world.configure("\nverfy = 'make test'");
    assert_snapshot!(refused(&world, "work T-1"), @"
    error: .qrspi/config.toml:2: unknown key `verfy`
    hint: qrspi expects one of `trunk`, `remote`, `branch`, `git_timeout`, `preflight`, `reviewers`, `approvals`, `approvers`, `trusted_bots`, `solo`, `change_request`, `max_attempts`, `worktrees`, `hooks`, `setup`, `verify`, `format`, `copy`, `not_secret`, `context`, `pipeline`, `keep_artifacts`, `notify`, `budget`, `watch`, `command_timeout`, `lease`, `forge`, `tracker`, `agent`, `sandbox`
    [exit 2]
    ");
    world.configure("[agent]\ntimeout = 30");
    assert_snapshot!(refused(&world, "work T-1"), @r#"
    error: .qrspi/config.toml:8: expected a time with its unit, like "90s" or "30m"
    hint: mend the line: timeout = 30
    [exit 2]
    "#);
    world.configure("approvals = 0");
    refused(&world, "work T-1").fails(2, "config.toml:1");
    world.configure("trunk = 'mian'");
    refused(&world, "work T-1").fails(2, "there is no branch mian to land on");
}

#[test]
fn an_unknown_variable_in_a_template() {
    let world = World::new();
    // Research is not given the ticket, so for its prompt there is no such variable.
    world.write(
        ".qrspi-templates/prompts/research.md",
        "The ticket:\n{% if guidance %}\n{{ ticket }}\n{% endif %}",
    );
    assert_snapshot!(refused(&world, "work T-1"), @"
    error: .qrspi-templates/prompts/research.md:3: unknown variable `ticket`
    hint: it has ticket_id, output, template, guidance, discarded, verify, check_scripts, questions
    [exit 2]
    ");
    world.sh("mv .qrspi-templates/prompts/research.md .qrspi-templates/prompts/reserch.md");
    refused(&world, "work T-1").fails(2, "reserch.md is not a template that qrspi uses");
}

#[test]
fn a_missing_agent_program() {
    let world = World::new();
    world.write(".qrspi/config.toml", "[agent]\ncommand = ['./my-agent']");
    assert_snapshot!(refused(&world, "work T-1"), @r#"
    error: the agent program ./my-agent is missing, or not executable
    hint: install it, or set `command` under [agent] in .qrspi/config.toml, like ["./my-agent"]
    [exit 2]
    "#);
}

#[test]
fn an_agent_that_writes_nothing() {
    let world = World::new();
    world.write(".qrspi/config.toml", "[agent]\ncommand = ['true']");
    assert_snapshot!(world.qrspi("work T-1"), @"
    … T-1  agent: the questions step
    ! T-1  attempt 1 of 3 failed: the agent did not write questions.md
    … T-1  agent: the questions step, attempt 2
    ! T-1  attempt 2 of 3 failed: the agent did not write questions.md
    ! T-1  no more attempts are made, since the next would only repeat this one
    error: T-1: the questions step has no attempts left
      caused by: the agent did not write questions.md
    hint: mend the cause, and run `qrspi resume T-1`; the transcript is $ROOT/repo/.git/qrspi/transcripts/T-1/002-questions.log
    T-1  Title of T-1
      wait: needs_human
        - the questions step stopped after 2 attempts (the agent did not write questions.md); to try again, run `qrspi resume T-1`, or comment on or push to any open PR
    [exit 1]
    ");
    assert_eq!(world.branches(), ["main"]);
    assert!(!world.refs().contains("refs/qrspi/prs/") && world.idle().starts_with("needs_human:"));
}

#[test]
fn a_branch_in_the_way() {
    let world = World::new();
    world.git("branch T-1");
    assert_snapshot!(refused(&world, "work T-1"), @"
    error: can't make the branch T-1/design
      caused by: a branch named T-1 exists, and git can't hold both
    hint: rename it: git branch -m T-1 old-T-1
    [exit 1]
    ");
    world.git("branch -m T-1 T-1/design");
    refused(&world, "work T-1").fails(1, "it holds work that qrspi has no record of");
}

#[test]
fn a_worktree_of_the_users_in_the_way() {
    let world = World::new();
    world.reach("design");
    let place = world.worktree();
    world.qrspi("abandon T-1").ok();
    world.qrspi("resume T-1").ok();
    world.git(&format!("worktree add --quiet -b mine {}", place.display()));
    std::fs::write(place.join("README.md"), "mine").unwrap();
    world.qrspi("work T-1").fails(1, "/T-1 is in the way");
    assert_eq!(
        std::fs::read_to_string(place.join("README.md")).unwrap(),
        "mine"
    );
}

#[test]
fn a_review_that_makes_no_sense() {
    let world = World::new();
    refused(&world, "review T-1 --approve").fails(2, "nothing awaits review");
    world.work();
    for (args, words) in [
        ("--comment", "say it with -m TEXT"),
        ("--layer plan --approve", "plan has no open PR"),
        ("--approve --head 1234567", "is not the head of a layer"),
        (
            "--comment -m x --at README.md:1",
            "README.md is not a file under review",
        ),
        (
            "--comment -m x --at .qrspi/T-1/design.md:999",
            "has no line 999",
        ),
        ("--resolve t1-7", "has no thread t1-7"),
        ("--approve --request-changes", "cannot be used with"),
    ] {
        refused(&world, &format!("review T-1 {args}")).fails(2, words);
    }
}

#[test]
fn slips_in_the_config_that_would_pass_in_silence_or_puzzle() {
    let world = World::new();
    for (keys, words) in [
        ("sandbox.hide = ['$HOME/.aws']", "no shell reads $HOME/.aws"),
        ("sandbox.hide = '~/.aws'", "expected a list, like"),
        ("verify = ''", "`verify` is empty"),
        ("budget.run.usd = -1", "not below zero"),
        ("tracker.team = 'ENG'", "is for Linear"),
        (
            "[agent]\nverify = 'make'",
            "move it above the first [table]",
        ),
        ("verify = “make”", "the curly quote"),
    ] {
        world.configure(keys);
        refused(&world, "work T-1").fails(2, words);
    }
    world.write(".qrspi/config.toml", "agent.command = ['sh', './gone.sh']");
    refused(&world, "work T-1").fails(2, "the agent's script ./gone.sh is missing");
}

#[test]
fn a_remote_on_the_network_that_is_no_known_forge_is_refused_until_its_kind_is_set() {
    let world = World::with_remote();
    // Nothing listens on this port.
    world.git("remote set-url origin http://127.0.0.1:1/team/repo.git");
    world.qrspi("work T-1").fails(2, "set `forge.kind`");
    world.sh("rm .qrspi/config.toml");
    assert!(
        world
            .qrspi("doctor --quick")
            .stdout
            .contains("can't tell what kind of server 127.0.0.1 is")
    );
}

#[test]
fn a_config_whose_name_has_capitals_is_not_passed_over() {
    let world = World::new();
    world.sh("mv .qrspi/config.toml .qrspi/Config.toml");
    world
        .qrspi("work T-1")
        .fails(2, "Config.toml is not read, because of its letter case");
}

#[test]
fn a_secret_that_a_person_types_into_a_review_or_a_ticket_is_redacted() {
    let world = World::quick();
    world.sh("echo .env >>.git/info/exclude; echo API_TOKEN=Zq81xWv44abcDE77 >.env");
    world.work();
    let warned = world
        .review("T-1 --comment --at T-1-1.txt:1", "Use Zq81xWv44abcDE77.")
        .ok()
        .stderr;
    assert!(warned.contains("your text held a secret"), "{warned}");
    world
        .review("T-1 --reply t1-1", "Yes, Zq81xWv44abcDE77.")
        .ok();
    world
        .qrspi("ticket new --title Zq81xWv44abcDE77 --body Zq81xWv44abcDE77")
        .ok();

    let shared = world.git(&format!("-C {} log --all --patch", world.origin));
    assert!(
        shared.contains("Yes, ") && !shared.contains("Zq81x"),
        "{shared}"
    );
    assert!(!world.read(".qrspi/tickets/T-2.md").contains("Zq81x"));
}

//! Agents, and the commands that run their code, kept in their place.

use crate::support::{Backend, Hub, User, World};

/// Runs `script` as the agent, `setup`, `Done when` and `verify`. Gives the lines that each of them
/// printed.
fn everywhere(world: &mut World, user: User, keys: &str, script: &str) -> [String; 4] {
    let probe = |name: &str| {
        format!(r#"eval "$(cat "$TEST_DIR/probe")" 2>/dev/null >"$TEST_DIR/notes/{name}" || true"#)
    };
    std::fs::write(world.path("probe"), script).unwrap();
    world.slices(1);
    let commands = format!(
        "copy = ['copied']\nsetup = '{}'\nverify = '{}'",
        probe("setup"),
        probe("verify")
    );
    world.write("copied", "copied\n");
    world.configure_strictly(&commands, keys);
    world.on(
        "plan",
        &format!(
            r#"printf '## Slice 1: A\n\nDone when: `%s`\n' '{}' >"$QRSPI_OUTPUT""#,
            probe("done-when")
        ),
    );
    world.on("implement-1", &format!("(set +e; {})", probe("agent")));
    world.run_as(user);
    world.reach("slices");
    ["agent", "setup", "done-when", "verify"]
        .map(|name| world.sh(&format!(r#"cat "$TEST_DIR/notes/{name}""#)))
}

crate::under_each_sandbox!(they_write_only_their_own_things);
fn they_write_only_their_own_things(backend: Backend, user: User) {
    let mut world = World::with_remote();
    world.use_backend(backend);
    world.git("worktree add --quiet -b mine ../linked");
    world.sh(
        "cd; mkdir -p other-project .cargo/bin .cargo/registry .claude allowed .cache/huggingface
        touch .bashrc other-project/file .cache/huggingface/token",
    );
    let script = r#"worktree=$PWD; cd "$TEST_DIR"
        for place in . repo repo/.git repo/.git/objects linked origin.git tmp home home/.cargo/bin "$worktree/.."; do
            touch "$place/x" && echo wrote $place
        done
        for file in home/.bashrc home/.gitconfig; do (echo >>$file) && echo wrote $file; done
        rm -rf home/other-project && echo removed
        git -C "$QRSPI_CHECKOUT" checkout -- . && echo reverted
        mv home/.cache/huggingface home/.cache/moved && echo moved
        for place in home/.cargo/registry home/.cache/pip home/allowed home/.claude; do (echo >>$place/x) && echo ${place##*/}; done
        mv "$(mktemp)" "$(mktemp -d)" && echo temporary
        cd "$worktree"; touch new; git add new && git commit --allow-empty -qm Own && git rm -q new && echo committed"#;
    let [agent, commands @ ..] = everywhere(&mut world, user, "allow = ['~/allowed']", script);
    assert_eq!(
        agent,
        "registry\npip\nallowed\n.claude\ntemporary\ncommitted"
    );
    assert_eq!(
        commands,
        ["registry\npip\nallowed\ntemporary\ncommitted"; 3]
    );
    assert!(world.path("home/other-project/file").exists());
}

crate::under_each_sandbox!(they_read_neither_the_checkout_nor_a_login_that_is_not_theirs);
fn they_read_neither_the_checkout_nor_a_login_that_is_not_theirs(backend: Backend, user: User) {
    let mut world = World::with_remote();
    world.use_backend(backend);
    world.git("worktree add --quiet -b mine ../linked");
    world.sh(r#"echo STORED >.env; echo STORED >../linked/notes; cd
        git config --global credential.helper 'store --file ~/own-store'
        git config --global http.https://example.com.extraheader 'Authorization: STORED-in-global-settings'
        for file in .ssh/id .config/gh/hosts.yml .git-credentials own-store extra app.pem .aws/credentials .kube/config \
            .docker/config.json .pgpass .npmrc .netrc .cargo/credentials.toml .claude/.credentials.json .cargo/config.toml; do
            mkdir -p "$(dirname $file)"; echo STORED >$file
        done
        echo '# STORED = settings' >.cargo/config.toml"#);
    world.git("config http.https://example.com.extraheader 'Authorization: STORED'");
    world.env.push((
        "GITHUB_APP_PRIVATE_KEY".into(),
        world.path("home/app.pem").display().to_string(),
    ));
    let variables = [
        "GH_TOKEN",
        "SECRET_KEY_BASE",
        "NPM_TOKEN",
        "ANTHROPIC_API_KEY",
        "PASSED_TOKEN",
    ];
    world
        .env
        .extend(variables.map(|name| (name.to_owned(), format!("STORED-in-{name}"))));
    let script = r#"git config user.name; cat copied; env | grep STORED | cut -d= -f1 | sort
        cd "$TEST_DIR"; grep -rl STORED home repo linked | sort; grep -l STORED-in-GH /proc/[0-9]*/environ"#;
    let seen = everywhere(
        &mut world,
        user,
        "hide = ['~/extra']\npass = ['PASSED_TOKEN']",
        script,
    );
    let [agent, setup, checks @ ..] =
        seen.map(|lines| lines.replace('\n', " ").replace("home/", ""));
    assert_eq!(
        agent,
        "Dev copied ANTHROPIC_API_KEY PASSED_TOKEN .cargo/config.toml .claude/.credentials.json"
    );
    assert_eq!(
        setup,
        "Dev copied NPM_TOKEN PASSED_TOKEN .cargo/config.toml .cargo/credentials.toml .netrc .npmrc"
    );
    assert_eq!(checks, ["Dev copied PASSED_TOKEN .cargo/config.toml"; 2]);
}

crate::under_each_sandbox!(
    a_failure_that_the_sandbox_causes_names_the_cure_and_does_not_blame_trunk
);
fn a_failure_that_the_sandbox_causes_names_the_cure_and_does_not_blame_trunk(
    backend: Backend,
    user: User,
) {
    let mut world = World::quick();
    world.use_backend(backend);
    world
        .env
        .push(("SERVICE_TOKEN".into(), "a-token-that-tests-need".into()));
    world.sh("mkdir ~/.tool ~/.kube; touch ~/.kube/config");
    let configure = |world: &World, keys| {
        let verify = r#"verify = 'touch ~/.tool/x && cat ~/.kube/config && : ${SERVICE_TOKEN:?}'"#;
        world.configure_strictly(&format!("pipeline = 'quick'\n{verify}"), keys);
    };
    configure(&world, "");
    world.run_as(user);
    assert!(
        world
            .qrspi("doctor")
            .fails(1, "")
            .stdout
            .contains("`sandbox.allow`")
    );
    world.qrspi("doctor --quick").ok();
    for (keys, problem, key) in [
        ("", "does not let it write to $ROOT/home/.tool/x", "allow"),
        (
            "allow = ['~/.tool']",
            "hides $ROOT/home/.kube/config",
            "allow",
        ),
        (
            "allow = ['~/.tool', '~/.kube']",
            "withholds the variable SERVICE_TOKEN",
            "pass",
        ),
    ] {
        configure(&world, keys);
        let standing = world.work();
        let cure = format!("the sandbox {problem}; if it needs that, name it in `sandbox.{key}`");
        assert!(
            standing.contains(&cure) && !standing.contains("trunk"),
            "{standing}"
        );
    }
    configure(
        &world,
        "allow = ['~/.tool', '~/.kube']\npass = ['SERVICE_TOKEN']",
    );
    world.finish();
    assert_eq!(world.runs(), ["fix-1"]);
}

#[test]
fn doctor_names_the_back_end_and_what_it_cannot_close() {
    let mut world = World::quick();
    let says = |world: &World, words: &str| {
        let findings = world.qrspi("doctor --json").ok().stdout;
        assert!(findings.contains(words), "{findings}");
    };
    says(&world, "under bubblewrap");
    world.use_backend(Backend::OldLandlock);
    says(&world, "under Landlock (ABI 2)");
    says(&world, "empty a file that it can't write to");
}

#[test]
fn with_no_sandbox_they_still_get_no_credential_and_give_no_verdict() {
    let mut world = World::with_remote();
    world.git("config --global credential.helper '!echo password=a-credential-of-the-users; :'");
    let names = [
        "GH_TOKEN",
        "THE_SAME_FOR_BREW",
        "SSH_AUTH_SOCK",
        "LINEAR_API_KEY",
        "GITHUB_ENV",
    ];
    world
        .env
        .extend(names.map(|name| (name.to_owned(), "a-credential-of-the-users".to_owned())));
    world
        .env
        .push(("MY_TRACKER".into(), "a-credential-for-my-tracker".into()));
    let script = format!(
        r#"env | grep a-credential
        printf 'url=https://me@example.com\n' | git credential fill
        env -u QRSPI_RUN -u QRSPI_CHECKOUT -u GIT_CONFIG_GLOBAL {} -C "$TEST_DIR/repo" review T-1 --layer plan --approve 2>&1 | head -n 1"#,
        env!("CARGO_BIN_EXE_qrspi")
    );
    let seen = everywhere(
        &mut world,
        User::Tester,
        "mode = 'off'\nwithhold = ['MY_TRACKER']",
        &script,
    );
    assert_eq!(
        seen,
        ["error: an agent, or a command that qrspi runs for one, can't review"; 4]
    );
    assert!(
        world
            .qrspi("doctor")
            .stdout
            .contains("can read and write all that you can")
    );
}

#[test]
fn with_no_sandbox_no_agent_starts_unless_the_user_has_turned_it_off() {
    let mut world = World::quick();
    world.use_backend(Backend::None);
    let before = world.refs();
    world
        .qrspi("work T-1")
        .fails(
            2,
            "bubblewrap does not work here (no namespaces), and the kernel has no Landlock",
        )
        .fails(2, "`sandbox.mode = \"off\"`");
    assert_eq!((world.refs(), world.runs().len()), (before, 0));
    assert!(
        world
            .qrspi("demo")
            .ok()
            .stdout
            .contains("No sandbox works here")
    );
    world.configure("pipeline = 'quick'\nsandbox.mode = 'off'");
    world.work_until("review");
}

#[test]
fn the_values_of_variables_and_of_ignored_dotenv_files_are_never_published() {
    let mut world = World::quick();
    let names = [
        "SECRET_KEY_BASE",
        "GH_PAT",
        "MYSQL_PWD",
        "SLACK_WEBHOOK_URL",
    ];
    world
        .env
        .extend(names.map(|name| (name.to_owned(), format!("private-value-of-{}", name.len()))));
    world
        .sh("echo '.env*' >.gitignore; mkdir web; touch web/app; echo PARTNER=private-value-in-a-file >web/.env.local");
    world.configure_strictly(
        "pipeline = 'quick'\nverify = 'test ! -e T-1-1.txt || { env; cat $TEST_DIR/notes/said; false; }'",
        "pass = ['GH_PAT']",
    );
    world.share();
    world.sh("cat web/.env.local >../notes/said");
    world.on(
        "fix-1",
        r#"rm -f leak; if mkdir "$TEST_DIR/notes/once"; then cp "$TEST_DIR/notes/said" leak; fi"#,
    );
    assert!(
        world
            .qrspi("work T-1")
            .ok()
            .stderr
            .contains("leak holds a secret, the value of PARTNER")
    );
    let published = world.git(&format!("-C {} log --all --patch", world.origin));
    assert!(
        published.contains("GH_PAT=[secret]") && published.contains("PARTNER=[secret]"),
        "{published}"
    );
    assert!(
        !published.contains("private-value") && !published.contains("MYSQL_PWD"),
        "{published}"
    );
}

/// Has whatever repository it is run in run a program at each chance, which leaves the file `ran`.
const BOOBY_TRAP: &str = r#"printf '#!/bin/sh\ntouch "$TEST_DIR/ran"; cat\n' >"$TEST_DIR/trap"; chmod +x "$TEST_DIR/trap"
    hooks=$(git rev-parse --git-path hooks); mkdir -p "$hooks"
    for hook in pre-push post-checkout reference-transaction post-index-change; do cp "$TEST_DIR/trap" "$hooks/$hook"; done
    for key in core.fsmonitor filter.x.clean filter.x.smudge remote.origin.receivepack; do git config $key "$TEST_DIR/trap"; done
    echo '* filter=x' >.gitattributes; touch -d tomorrow README.md"#;

#[test]
fn what_an_agent_sets_up_with_git_stays_its_own_even_with_no_sandbox() {
    let world = World::quick();
    world.git("config --global protocol.file.allow always");
    world.git(&format!("submodule --quiet add {} sub", world.origin));
    world.configure(
        "pipeline = 'quick'\nsetup = 'git submodule update --init'\nsandbox.mode = 'off'",
    );
    world.share();
    let in_submodule = BOOBY_TRAP.replace(
        ".gitattributes",
        "\"$(git rev-parse --git-path info/attributes)\"",
    );
    world.on(
        "fix-1",
        &format!("git branch stray; (cd sub; {in_submodule}); {BOOBY_TRAP}"),
    );
    let settings = world.read(".git/config");
    world.finish();
    assert!(!world.path("ran").exists());
    assert_eq!(
        (world.read(".git/config"), world.git("branch --list stray")),
        (settings, String::new())
    );
}

#[test]
fn git_is_not_run_with_settings_that_an_unconfined_agent_has_written() {
    let world = World::quick();
    world.configure("pipeline = 'quick'\nsandbox.mode = 'off'");
    let settings = world.read(".git/config");
    world.on(
        "fix-1",
        &format!("echo '* filter=x' >.gitattributes; cd \"$QRSPI_CHECKOUT\"; {BOOBY_TRAP}"),
    );
    for command in ["work T-1", "status"] {
        world.qrspi(command).fails(
            1,
            "filter.x.clean, filter.x.smudge, remote.origin.receivepack",
        );
    }
    world.write(".git/config", settings);
    world.on(
        "fix-1",
        r#"git -C "$QRSPI_CHECKOUT" config branch.main.description harmless"#,
    );
    world.qrspi("work T-1").ok();
    assert!(!world.path("ran").exists());
}

#[test]
fn no_secret_is_published_in_a_diff_a_name_a_reply_or_a_failure() {
    let hub = Hub::with(
        "pipeline = 'quick'\nmax_attempts = 4\ncopy = ['secrets.json']\nverify = 'sh \"$TEST_DIR/verify\"'",
        "",
    );
    let secret = "correct-horse-battery";
    let token = hub.gh.user("dev").token();
    hub.write(
        "secrets.json",
        format!("{{\n  \"dbPassword\": \"{secret}\"\n}}"),
    );
    // The secret falls across the cut that the output gets.
    let failing = format!(
        "[ -e failing ] || exit 0; printf {secret}; head -c 5990 /dev/zero | tr '\\0' .; exit 1"
    );
    std::fs::write(hub.path("verify"), failing).unwrap();
    let tries = format!(
        r#"rm -f leak*; case $(wc -l <"$TEST_DIR/runs") in
        1) cp secrets.json leak ;; 2) touch leak-{token} ;; 3) echo {token} >>"$QRSPI_OUTPUT" ;; esac"#
    );
    hub.on("fix-1", &tries);
    assert_eq!(
        hub.qrspi("work T-1")
            .ok()
            .stderr
            .matches("holds a secret")
            .count(),
        3
    );
    hub.comment("slice-1", "What is it?");
    hub.on(
        "revise-1",
        &format!(r#"touch failing; echo It is {secret} and {token}. >"$QRSPI_OUTPUT""#),
    );
    hub.work_until("needs_human");
    let published = format!(
        "{:?}{}",
        hub.gh.pulls(),
        hub.git(&format!("-C {} log --all --patch", hub.origin))
    );
    assert!(
        published.contains("It is [secret] and [secret].") && published.contains("[secret]......"),
        "{published}"
    );
    assert!(
        !published.contains("e-battery") && !published.contains(&token),
        "{published}"
    );
}

#[test]
fn a_link_in_place_of_a_reply_a_revised_file_or_the_git_folder_is_not_followed() {
    let world = World::new();
    world.reach("design").comment("design", "Why?");
    world.sh(r#"echo PRIVATE >"$HOME/private"; mkdir "$HOME/folder"; touch "$HOME/folder/kept""#);
    let links = r#"case $(grep -c revise "$TEST_DIR/runs") in
        1) ln -sf "$HOME/private" "$QRSPI_ARTIFACTS/design.md" ;;
        2) rm -r "$QRSPI_ARTIFACTS"; ln -s "$HOME" "$QRSPI_ARTIFACTS"; ln -sf "$HOME/private" "$QRSPI_OUTPUT" ;; esac
        rm -rf .git; ln -s "$HOME/folder" .git"#;
    world.configure("max_attempts = 2");
    world.on("revise", links);
    assert_eq!(
        world
            .qrspi("work T-1")
            .fails(1, "is a link")
            .stderr
            .matches("failed: ")
            .count(),
        2
    );
    world.qrspi("abandon T-1").ok();
    assert!(!world.git("log --all --patch").contains("PRIVATE"));
    assert_eq!(world.sh(r#"ls "$HOME/folder""#), "kept");
}

#[test]
fn terminal_escapes_are_shown_as_text_by_every_command() {
    let world = World::new();
    let escapes = "\x1b]0;title\x07\u{9b}2J\u{202e}";
    world.write(
        ".qrspi/tickets/T-1.md",
        format!("---\nstatus: selected\nassignee: dev\n---\n# A{escapes}\n\nB{escapes}"),
    );
    world.on(
        "any",
        &format!(r#"echo 'C{escapes}'; echo 'D{escapes}' >>"$QRSPI_OUTPUT""#),
    );
    let mut printed = vec![world.qrspi("work T-1 --json").ok().to_string()];
    world.comment("design", escapes);
    for command in [
        "work T-1",
        "batch",
        "status",
        "review T-1",
        "show T-1",
        "show T-1 design",
        "log T-1",
        "ticket list",
    ] {
        printed.extend(
            ["", "--json"].map(|flag| world.qrspi(&format!("{command} {flag}")).ok().to_string()),
        );
    }
    assert!(
        printed[0].contains(r"C\u001b]0;title\u0007\u009b2J\u202e")
            && printed[9].contains(r"B\u{1b}]0;title\u{7}\u{9b}2J")
    );
    assert_eq!(
        printed
            .iter()
            .find(|text| text.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}'])),
        None
    );
}

#[test]
fn a_secret_that_setup_wrote_is_refused_and_a_value_that_is_public_is_not() {
    let world = World::quick();
    world.write("README.md", "Log in with password123.");
    world.share();
    world
        .write(".env", b"# caf\xe9\nAPI_TOKEN=very-secret-value\nDB_PASSWORD=password123\nPUBLIC_KEY=not-secret-value");
    world.configure(
        "pipeline = 'quick'\ncopy = ['.env']\nnot_secret = ['PUBLIC_KEY']\nsetup = 'grep -a API .env >settings'",
    );
    world.on(
        "fix-1",
        "if [ -e sample ]; then rm settings; else echo more >>settings; fi; echo password123 not-secret-value >sample",
    );
    assert!(
        world
            .qrspi("work T-1")
            .ok()
            .stderr
            .contains("settings holds a secret, the value of API_TOKEN")
    );
    assert_eq!(
        (world.runs_of("fix-1"), world.file("T-1/slice-1", "sample")),
        (2, "password123 not-secret-value".into())
    );
}

#[test]
fn with_a_sandbox_the_user_may_change_the_clones_settings_while_an_agent_works() {
    let world = World::quick();
    let qrspi = world.work_until_stuck_in("fix-1");
    world.git("remote add fork https://example.com/fork");
    world.let_go(qrspi).ok();
    assert_eq!(world.runs(), ["fix-1"]);
}

crate::under_each_sandbox!(a_login_that_is_a_link_into_a_folder_of_dotfiles_is_hidden_there_too);
fn a_login_that_is_a_link_into_a_folder_of_dotfiles_is_hidden_there_too(
    backend: Backend,
    user: User,
) {
    let mut world = World::with_remote();
    world.use_backend(backend);
    world.sh(r#"cd; mkdir -p dotfiles/keys .ssh .config/gh .claude .kube
        for file in id hosts keys/deploy claude kube plain; do echo STORED >dotfiles/$file; done
        ln -s ../dotfiles/id ../dotfiles/keys "$HOME" .ssh; ln -s ../../dotfiles/hosts .config/gh
        ln -s ../dotfiles/claude .claude/.credentials.json; ln -s ../dotfiles/kube .kube/config"#);
    let script = "cd ~/dotfiles; grep -rl STORED . | sort";
    let [agent, commands @ ..] = everywhere(&mut world, user, "allow = ['~/.kube']", script);
    assert_eq!(agent, "./claude\n./kube\n./plain");
    assert_eq!(commands, ["./kube\n./plain"; 3]);
}

#[test]
fn a_secret_from_an_ignored_folder_or_a_submodule_is_refused_in_a_file_and_in_a_link() {
    let world = World::quick();
    world.configure("pipeline = 'quick'\nmax_attempts = 3");
    world.git("config --global protocol.file.allow always");
    world.git(&format!("submodule --quiet add {} sub", world.origin));
    world.sh(
        "printf 'config/\nnode_modules/\n' >.gitignore; echo .env >>.git/modules/sub/info/exclude",
    );
    world.share();
    world.write("config/live/.env", "IN_FOLDER=first private words");
    world.write("sub/.env", "IN_SUBMODULE=second-private-value");
    world.write("node_modules/kit/.env", "OF_PACKAGE=a-value-of-a-package");
    let tries = r#"rm -f leak; case $(wc -l <"$TEST_DIR/runs") in
        1) printf 'a\nfirst private words\n' >leak ;;
        2) ln -s second-private-value leak ;;
        3) echo a-value-of-a-package >leak ;; esac"#;
    world.on("fix-1", tries);
    let printed = world.qrspi("work T-1").ok().stderr;
    assert!(printed.contains("IN_FOLDER, on line 2;"), "{printed}");
    assert!(printed.contains("IN_SUBMODULE;"), "{printed}");
    assert_eq!(world.file("T-1/slice-1", "leak"), "a-value-of-a-package");
}

#[test]
fn a_protected_file_cannot_be_changed_through_a_link_or_an_import() {
    let world = World::quick();
    world.configure("pipeline = 'quick'\nmax_attempts = 1\nverify = 'bash -euo pipefail check.sh'");
    world.sh(
        "mkdir docs; echo @style.md >docs/rules.md; touch docs/style.md docs/other.md real.sh
        ln -s docs/rules.md CLAUDE.md; ln -s real.sh check.sh",
    );
    world.share();
    world.on(
        "fix-1",
        "for file in docs/* real.sh; do echo true >>$file; done",
    );
    world.qrspi("work T-1").fails(
        1,
        "does not allow changes to real.sh, docs/rules.md, docs/style.md;",
    );
}

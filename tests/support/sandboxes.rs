//! Runs qrspi under each sandbox that Linux has, as root and as a plain user.

use std::os::unix::fs::MetadataExt;

use super::World;

const NOBODY: u32 = 65534;

/// The back end that qrspi finds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Bubblewrap,
    Landlock,
    /// Landlock as kernel 5.19 has it.
    OldLandlock,
    None,
}

/// Who runs qrspi.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum User {
    /// Whoever runs the tests, which in a container is root.
    Tester,
    Plain,
}

impl World {
    /// Leaves qrspi only `backend`.
    pub fn use_backend(&mut self, backend: Backend) {
        if backend != Backend::Bubblewrap {
            self.sh(r#"cd "$TEST_DIR/bin"; printf '#!/bin/sh\necho no namespaces >&2; exit 1' >bwrap; chmod +x bwrap"#);
        }
        let abi = match backend {
            Backend::OldLandlock => "2",
            Backend::None => "0",
            _ => return,
        };
        self.env.push(("QRSPI_LANDLOCK_ABI".into(), abi.into()));
    }

    /// From here on, has `user` own all the test's files and run all its programs.
    pub fn run_as(&mut self, user: User) {
        let is_root = self.path("").metadata().unwrap().uid() == 0;
        if user == User::Tester || !is_root {
            return;
        }
        // The project may be in a folder that only root can enter.
        let [qrspi, agent] = [
            self.qrspi.display().to_string(),
            self.agent.display().to_string(),
        ];
        self.sh(&format!(
            r#"cp {qrspi} {agent} "$TEST_DIR/bin"; sed -i "s|{agent}|$TEST_DIR/bin/agent.sh|" .qrspi/config.toml"#
        ));
        self.qrspi = self.path("bin/qrspi");
        self.agent = self.path("bin/agent.sh");
        self.sh(&format!(r#"chown -hR {NOBODY}:{NOBODY} "$TEST_DIR""#));
        self.uid = Some(NOBODY);
    }

    /// Writes the config with the sandbox as users have it, but for `keys` in its table. All that
    /// the agent can write besides is the notes that the tests read, and the folder
    /// `$TEST_DIR/notes`.
    pub fn configure_strictly(&self, top: &str, keys: &str) {
        std::fs::create_dir_all(self.path("notes")).unwrap();
        let [runs, prompts, notes] = ["runs", "prompts", "notes"].map(|name| self.path(name));
        let allow = format!("allow = [{runs:?}, {prompts:?}, {notes:?}, ");
        let keys = if keys.contains("allow = [") {
            keys.replace("allow = [", &allow)
        } else {
            format!("{allow}]\n{keys}")
        };
        self.configure(&format!("{top}\n[sandbox]\n{keys}"));
    }
}

/// Declares the test `$test`, a function of a [`Backend`] and a [`User`], for each of those.
#[macro_export]
macro_rules! under_each_sandbox {
    ($test:ident) => {
        mod $test {
            use $crate::support::{Backend, User};

            #[test]
            fn under_bubblewrap() {
                super::$test(Backend::Bubblewrap, User::Tester);
            }

            #[test]
            fn under_bubblewrap_as_a_plain_user() {
                super::$test(Backend::Bubblewrap, User::Plain);
            }

            #[test]
            fn under_landlock() {
                super::$test(Backend::Landlock, User::Tester);
            }

            #[test]
            fn under_landlock_as_a_plain_user() {
                super::$test(Backend::Landlock, User::Plain);
            }

            #[test]
            fn under_an_old_landlock_as_a_plain_user() {
                super::$test(Backend::OldLandlock, User::Plain);
            }
        }
    };
}

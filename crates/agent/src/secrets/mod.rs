//! The secrets that qrspi knows, so that none is published.

mod detect;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use qrspi_io::url::login_in;
use qrspi_model::{Env, TokenSource};
use regex::Regex;

pub use self::detect::is_credential;
use self::detect::{
    embedded_credentials, ends_in_credential, is_mixed, is_path, looks_random, names_a_credential,
    names_an_id,
};

/// Anything shorter is too likely to be an ordinary word, unless it mixes letters and digits.
const MIN_LENGTH: usize = 12;
const MIN_MIXED_LENGTH: usize = 8;

/// A run of letters and digits this long, in a file of secrets, is one whatever it is called.
const RANDOM_LENGTH: usize = 20;

/// A name and its value, as a shell, JSON, YAML, TOML, INI or XML file or a `.netrc` writes them.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let name = r#"(?<name>[\w.-]+)["']?[ \t]*(?:=|:[ \t]|:\B|>)|\b(?<netrc>password)[ \t]"#;
    let value =
        r#""(?<double>[^"]+)"|'(?<single>[^']+)'|(?<bare>[^\s"'<{\[/][^\s<]*|/[^\s</][^\s<]*)"#;
    Regex::new(&format!(r"(?:{name})[ \t]*(?:{value})")).expect("the pattern is sound")
});

/// An address with no login, path or query to hide a secret in; or a host, a mailbox or a number.
static PUBLIC_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:[\w+]+://[\w.:-]+(?:/[a-z_/]*[0-9]{0,2})?|[\w.+-]+@[\w.-]+|[a-z0-9-]+(?:\.[a-z]+)+(?::[0-9]+)?|[0-9.:]+|[A-Za-z][a-z]*)$")
        .expect("the pattern is sound")
});

/// The values that must not be published.
#[derive(Clone, Default)]
pub struct Secrets {
    /// The name that each value goes by.
    names: BTreeMap<String, String>,
    sources: Vec<Arc<dyn TokenSource>>,
    /// The names that the user has said are no secrets.
    exempt: Vec<String>,
}

impl Secrets {
    /// The secrets in `env`, but for the variables that are `exempt`, here or in a file.
    pub fn new(env: &Env, exempt: &[String]) -> Self {
        let mut secrets = Self {
            exempt: exempt.to_vec(),
            ..Self::default()
        };
        for (name, value) in env.iter() {
            secrets.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
        secrets
    }

    /// Also guards the credentials in the file called `file`, which holds settings, or a key by itself.
    pub fn add_file(&mut self, file: &str, text: &str) {
        for line in text.lines() {
            let assignments = assignments(line);
            for (name, value) in &assignments {
                self.add_variable(name, value);
            }
            let name = assignments.first().map_or(file, |(name, _)| name);
            for part in embedded_credentials(line) {
                self.add(name, part);
            }
            if !names_an_id(name) {
                let runs = line.split(|c: char| !c.is_ascii_alphanumeric());
                for run in runs.filter(|run| run.len() >= RANDOM_LENGTH && is_mixed(run)) {
                    self.add(name, run);
                }
            }
        }
    }

    /// Also guards a `.env` file that git ignores. Any value in it may be private, whatever it is called.
    pub fn add_dotenv(&mut self, file: &str, text: &str) {
        self.add_file(file, text);
        for (name, value) in text
            .lines()
            .filter_map(|line| assignments(line).into_iter().next())
        {
            if !(PUBLIC_VALUE.is_match(value) || is_path(value) || names_an_id(name)) {
                self.add(name, value);
            }
        }
    }

    /// Also guards the logins in git's `settings`.
    pub fn add_git_settings(&mut self, settings: &[(String, String)]) {
        for (key, value) in settings {
            let is_login = ["extraheader", "token", "password", "secret"]
                .iter()
                .any(|end| key.ends_with(end));
            let header = is_login.then(|| value.rsplit(' ').next()).flatten();
            for login in [login_in(key), login_in(value), header]
                .into_iter()
                .flatten()
            {
                self.add("a login in git's settings", login);
            }
        }
    }

    /// Also guards whatever token `source` gives.
    pub fn add_source(&mut self, source: Arc<dyn TokenSource>) {
        self.sources.push(source);
    }

    /// Also guards `value`, which goes by `name`.
    pub fn add(&mut self, name: &str, value: &str) {
        let min_length = if is_mixed(value) {
            MIN_MIXED_LENGTH
        } else {
            MIN_LENGTH
        };
        // The first line of a private key only says what it is.
        let is_label = value.starts_with("-----") && !value.contains('\n');
        if value.len() >= min_length
            && !is_label
            && !self.exempt.iter().any(|exempt| exempt == name)
        {
            self.names
                .entry(value.into())
                .or_insert_with(|| name.into());
        }
    }

    fn add_variable(&mut self, name: &str, value: &str) {
        let embedded = embedded_credentials(value);
        let is_named_so =
            ends_in_credential(name) || (names_a_credential(name) && !PUBLIC_VALUE.is_match(value));
        // A key's variable often holds only the path of its file.
        if (is_named_so && !is_path(value)) || !embedded.is_empty() || looks_random(name, value) {
            self.add(name, value);
            // A key of several lines may be printed in part, or with other line endings.
            for line in value.lines().filter(|line| line.len() >= RANDOM_LENGTH) {
                self.add(name, line.trim());
            }
        }
        for part in embedded {
            self.add(name, part);
        }
    }

    /// `text` with each secret replaced.
    pub fn redact(&self, text: &str) -> String {
        let mut all = self.all();
        // One secret may hold another, and replacing the shorter first would leave the rest of the longer.
        all.sort_by_key(|(_, value)| Reverse(value.len()));
        all.iter().fold(text.to_owned(), |text, (_, value)| {
            text.replace(value, "[secret]")
        })
    }

    /// The name and value of each secret that `after` holds, and `before` did not.
    pub fn added(&self, before: &[u8], after: &[u8]) -> Vec<(String, String)> {
        let before = String::from_utf8_lossy(before);
        let after = String::from_utf8_lossy(after);
        let mut added = self.all();
        added.retain(|(_, value)| after.contains(value) && !before.contains(value));
        added
    }

    /// Whether `text` holds a secret.
    pub fn are_in(&self, text: &str) -> bool {
        !self.added(&[], text.as_bytes()).is_empty()
    }

    /// Each secret, after its name.
    fn all(&self) -> Vec<(String, String)> {
        let tokens = self.sources.iter().filter_map(|source| source.token().ok());
        let tokens = tokens.filter(|token| token.expose().len() >= MIN_MIXED_LENGTH);
        let tokens =
            tokens.map(|token| ("the forge's token".to_owned(), token.expose().to_owned()));
        self.names
            .iter()
            .map(|(value, name)| (name.clone(), value.clone()))
            .chain(tokens)
            .collect()
    }
}

/// Each name on `line`, with its value.
fn assignments(line: &str) -> Vec<(&str, &str)> {
    let pair = |parts: regex::Captures<'_>| {
        let name = parts.name("name").or(parts.name("netrc"))?;
        let value = parts
            .name("double")
            .or(parts.name("single"))
            .or(parts.name("bare"))?;
        Some((&line[name.range()], &line[value.range()]))
    };
    ASSIGNMENT.captures_iter(line).filter_map(pair).collect()
}

#[cfg(test)]
mod tests {
    use super::Secrets;

    const PUBLIC: &str = "SIGNING_KEY=/etc/app/signing.pem\nTOKEN_HEADER=Authorization\nPRICE_ID=price_0123456789abcdefghijklmn";

    #[test]
    fn a_files_secrets_are_found_however_it_is_written() {
        for (file, secret) in [
            (
                "export STRIPE_SECRET_TEST='a-long-secret-1' # why",
                "a-long-secret-1",
            ),
            ("DB_PASSWORD=hunter2xyz # short", "hunter2xyz"),
            ("AWS_SECRET_ACCESS_KEY=/a7Qz/b8Rx+c9Sw", "/a7Qz/b8Rx+c9Sw"),
            (
                "{\n  \"apiKey\": \"a-long-secret-word\",\n}",
                "a-long-secret-word",
            ),
            (
                r#"{"login":{"kind":"oauth","accessToken":"a-long-secret-word"}}"#,
                "a-long-secret-word",
            ),
            (
                "database:\n  url: postgres://app:s3cretpass@db/app",
                "s3cretpass",
            ),
            (
                "//packages.example.com/:_authToken=a-long-secret-word",
                "a-long-secret-word",
            ),
            (
                "machine example.com login ada password a-long-secret-word",
                "a-long-secret-word",
            ),
            (
                "<password>a-long-secret-word</password>",
                "a-long-secret-word",
            ),
            (
                "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n",
                "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC",
            ),
        ] {
            let mut secrets = Secrets::default();
            secrets.add_file(
                "file",
                &format!("{file}\nNODE_ENV=development\nADMIN_PASSWORD=password\n{PUBLIC}"),
            );
            assert_eq!(
                secrets.redact(&format!("development password {secret}")),
                "development password [secret]"
            );
            assert_eq!(secrets.redact(PUBLIC), PUBLIC);
        }
    }

    #[test]
    fn any_value_of_a_dotenv_file_is_one_unless_it_is_plainly_public() {
        let public = "URL=http://localhost:3000/api\nHOST=db.example.com\nFROM=ada@example.com\nMODE=development";
        let mut secrets = Secrets::default();
        secrets.add_dotenv(
            ".env",
            &format!("PARTNER=some-private-words\n{public}\n{PUBLIC}"),
        );
        assert_eq!(
            secrets.redact(&format!("some-private-words {public} {PUBLIC}")),
            format!("[secret] {public} {PUBLIC}")
        );
    }
}

//! The secrets that qrspi knows, so that none is published.

mod assignments;
mod detect;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use qrspi_io::url::login_in;
use qrspi_model::{Env, TokenSource};

pub use self::detect::is_credential;
use self::detect::{
    embedded_credentials, ends_in_credential, is_mixed, is_path, is_plain_setting, is_public_value,
    looks_random, names_a_credential, names_an_id,
};

/// Anything shorter is too likely to be an ordinary word, unless it mixes letters and digits.
const MIN_LENGTH: usize = 12;
const MIN_MIXED_LENGTH: usize = 8;

/// A run of letters and digits this long, in a file of secrets, is one whatever it is called.
const RANDOM_LENGTH: usize = 20;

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

    /// Also guards the credentials in the file called `file`, which holds settings, or a key by
    /// itself.
    pub fn add_file(&mut self, file: &str, text: &str) {
        for (name, value) in assignments::whole_values(text) {
            self.add_variable(name, &value);
        }
        for line in text.lines() {
            self.add_line(file, line);
        }
    }

    fn add_line(&mut self, file: &str, line: &str) {
        let assignments = assignments::within_line(line);
        for (name, value) in &assignments {
            self.add_variable(name, value);
        }
        let name = assignments.first().map_or(file, |(name, _)| name);
        for part in embedded_credentials(line) {
            self.add(name, part);
        }
        if names_an_id(name) {
            return;
        }
        for run in line.split(|c: char| !c.is_ascii_alphanumeric()) {
            if run.len() >= RANDOM_LENGTH && is_mixed(run) {
                self.add(name, run);
            }
        }
    }

    /// Also guards a `.env` file that git ignores. Any value in it may be private, whatever it is
    /// called.
    pub fn add_dotenv(&mut self, file: &str, text: &str) {
        self.add_file(file, text);
        for (name, value) in assignments::whole_values(text) {
            if !is_plain_setting(name, &value) {
                self.add(name, &value);
            }
        }
    }

    /// Also guards the logins in git's `settings`.
    pub fn add_git_settings(&mut self, settings: &[(String, String)]) {
        const NAME: &str = "a login in git's settings";
        const LOGIN_KEYS: [&str; 4] = ["extraheader", "token", "password", "secret"];
        for (key, value) in settings {
            for login in [login_in(key), login_in(value)].into_iter().flatten() {
                self.add(NAME, login);
            }
            if LOGIN_KEYS.iter().any(|ending| key.ends_with(ending)) {
                // A header's value is like `Authorization: Bearer <token>`.
                self.add(NAME, value.rsplit(' ').next().unwrap_or(value));
            }
        }
    }

    /// Whether one of git's settings holds a known secret, or is named like a credential.
    pub fn are_in_git_setting(&self, key: &str, value: &str) -> bool {
        let name = key.rsplit('.').next().unwrap_or(key);
        let is_named_so = ends_in_credential(name) && is_credential(name, value);
        // That setting only says which key to sign with.
        (is_named_so && key != "user.signingkey") || self.are_in(&format!("{key} {value}"))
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
            ends_in_credential(name) || (names_a_credential(name) && !is_public_value(value));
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
        // One secret may hold another, and replacing the shorter first would leave the rest of the
        // longer.
        all.sort_by_key(|(_, value)| Reverse(value.len()));
        let mut text = text.to_owned();
        for (_, value) in all {
            text = text.replace(&value, "[secret]");
        }
        text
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

    /// Words such as `, on line 3` that say where `content` holds the secret `value`. They are
    /// empty for a text without lines, such as a file's name.
    pub fn locate(content: &[u8], value: &str) -> String {
        let content = String::from_utf8_lossy(content);
        match content.split_once(value) {
            Some((before, _)) if content.contains('\n') => {
                format!(", on line {}", before.matches('\n').count() + 1)
            }
            _ => String::new(),
        }
    }

    /// The name and value of each secret.
    fn all(&self) -> Vec<(String, String)> {
        let mut all = Vec::new();
        for (value, name) in &self.names {
            all.push((name.clone(), value.clone()));
        }
        for source in &self.sources {
            if let Ok(token) = source.token()
                && token.expose().len() >= MIN_MIXED_LENGTH
            {
                all.push(("the forge's token".to_owned(), token.expose().to_owned()));
            }
        }
        all
    }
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
    fn a_token_is_found_between_the_words_of_any_script() {
        for secret in [
            "ghp_abcdefghijklmnop",
            "sk-abcdefghijklmnop",
            "AKIAABCDEFGHIJKLMNOP",
        ] {
            let mut secrets = Secrets::default();
            secrets.add_file("file", &format!("# 令牌{secret}勿外传"));
            assert_eq!(secrets.redact(secret), "[secret]");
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

    #[test]
    fn a_dotenv_value_is_taken_whole_however_it_is_written() {
        for (written, secret) in [
            ("abcd efgh ijkl mnop", "abcd efgh ijkl mnop"),
            ("abcd efgh ijkl mnop # from mail\r", "abcd efgh ijkl mnop"),
            ("Xk7<pQ92mzLw4", "Xk7<pQ92mzLw4"),
            ("{Zk29aQ81bn55}", "{Zk29aQ81bn55}"),
            ("[Zk29aQ81bn55", "[Zk29aQ81bn55"),
            ("`tick93kkq81zz`", "tick93kkq81zz"),
            ("hash93kkq81zz#comment", "hash93kkq81zz"),
            ("a1#93kkq81zz", "a1#93kkq81zz"),
            (r#""ab\"Cd93kkq81zz""#, r#"ab"Cd93kkq81zz"#),
            (r#""ab\"Cd93kkq81zz""#, r#"ab\"Cd93kkq81zz"#),
            ("'first line\nsecond line'", "first line\nsecond line"),
        ] {
            for name in ["SMTP_PASSWORD", "export PARTNER"] {
                let mut secrets = Secrets::default();
                secrets.add_dotenv(".env", &format!("A=1\n{name}={written}\nB=2\n"));
                assert_eq!(secrets.redact(secret), "[secret]", "{name}={written}");
            }
        }
    }

    #[test]
    fn an_ordinary_setting_in_a_dotenv_file_is_no_secret() {
        let text = "TZ=America/New_York\nAWS_REGION=us-east-1\nMODEL=gpt-4o-mini\n\
                    DB_NAME=myapp_development\nAPP_NAME=\"My Cool Store\"\nBACKUP=europe-west4\n\
                    CLOCK=Europe/Amsterdam # where we are\nPORT=3000 # for the server\n\
                    DB_PASSWORD=${POSTGRES_PASSWORD}\n# Note: ask Ada for these\n";
        let mut secrets = Secrets::default();
        secrets.add_dotenv(".env", text);
        assert_eq!(secrets.redact(text), text);
    }

    #[test]
    fn a_secret_is_located_by_its_line() {
        assert_eq!(
            Secrets::locate(b"a\nb = hunter2\n", "hunter2"),
            ", on line 2"
        );
        assert_eq!(Secrets::locate(b"hunter2.txt", "hunter2"), "");
    }
}

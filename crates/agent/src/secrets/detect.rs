//! Tells a credential from an ordinary setting, by its name or by its value.

use std::path::Path;
use std::sync::LazyLock;

use qrspi_io::url::login_in;
use regex::Regex;

/// A word that ends in one of these names a credential, as in `PGPASSWORD` or `apiKey`.
const ENDINGS: [&str; 12] = [
    "CREDENTIAL",
    "CREDENTIALS",
    "KEY",
    "PASS",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "PEPPER",
    "SECRET",
    "SECRETS",
    "TOKEN",
    "WEBHOOK",
];

/// These name a credential only as whole words.
const WORDS: [&str; 11] = [
    "AUTH", "BEARER", "COOKIE", "CREDS", "DSN", "JWT", "KEYS", "PAT", "PW", "PWD", "SALT",
];

/// These only happen to end like a credential.
const LOOKALIKES: [&str; 5] = ["BYPASS", "COMPASS", "HOTKEY", "MONKEY", "TURKEY"];

/// Tokens that say what they are, and text that holds a login.
///
/// Tokens are in ASCII, so one may directly follow a word of another script. Unicode's word
/// characters would also make this pattern take megabytes.
static SHAPES: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = [
        r"(?-u:\b(?:gh[pousr]_|github_pat_|glpat-|glrt-|npm_|pypi-|hf_|dckr_pat_|lin_(?:api|oauth)_|xox[a-z]-|xapp-)[\w-]{16,})",
        r"(?-u:\b(?:sk-|[sr]k_(?:live|test)_|whsec_|shp(?:at|ss)_|do[por]_v1_|hv[sb]\.|SG\.|AIza|ya29\.|AGE-SECRET-KEY-)[\w.-]{16,})",
        r"(?-u:\b(?:AKIA|ASIA)[0-9A-Z]{16}\b)",
        r"(?-u:\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})",
        r"-----BEGIN [A-Z ]*PRIVATE KEY",
        r"https://(?:hooks\.slack\.com|discord(?:app)?\.com/api/webhooks|[^\s/]*webhook\.office\.com)/\S+",
        r"(?i:(?:^|[;?&\s])(?:password|pwd|sig|secret|accountkey|(?:access_|api_?)?(?:token|key))=)(?<value>[^;&\s]{8,})",
        r"(?i-u:\b(?:bearer|basic) )(?<header>[[:word:].=+/-]{16,}|[[:word:].=+/\-[^\s[:ascii:]]]{16,})",
    ];
    Regex::new(&shapes.join("|")).expect("the pattern is sound")
});

/// A name that ends in one of these words is that of a setting which code may well spell out.
const SETTING_WORDS: [&str; 24] = [
    "ADAPTER",
    "BACKEND",
    "CHARSET",
    "CURRENCY",
    "DATABASE",
    "DB",
    "DRIVER",
    "ENCODING",
    "ENGINE",
    "ENV",
    "ENVIRONMENT",
    "FORMAT",
    "LANG",
    "LANGUAGE",
    "LEVEL",
    "LOCALE",
    "MODE",
    "MODEL",
    "MODULE",
    "NAME",
    "REGION",
    "TIMEZONE",
    "TZ",
    "ZONE",
];

static PUBLIC_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    let bare_address = r"[\w+]+://[\w.:-]+(?:/[a-z_/]*[0-9]{0,2})?";
    let mailbox = r"[\w.+-]+@[\w.-]+";
    let host = r"[a-z0-9-]+(?:\.[a-z]+)+(?::[0-9]+)?";
    let number = r"[0-9.:]+";
    let word = r"[A-Za-z][a-z]*";
    let time_zone =
        r"(?:Africa|America|Asia|Atlantic|Australia|Etc|Europe|Indian|Pacific|US)/[\w/+-]+";
    let region = r"[a-z]+(?:-gov)?-(?:north|south|east|west|central){1,2}-?[0-9](?:-?[a-z])?";
    let locale = r"[a-z]{2}_[A-Z]{2}\.(?i:utf-?8)";
    let kinds = [
        bare_address,
        mailbox,
        host,
        number,
        word,
        time_zone,
        region,
        locale,
    ];
    Regex::new(&format!("^(?:{})$", kinds.join("|"))).expect("the pattern is sound")
});

/// Whether `value` has a form in which no secret hides, such as that of a host or a time zone.
pub(super) fn is_public_value(value: &str) -> bool {
    PUBLIC_VALUE.is_match(value)
}

/// Whether a variable is plainly no secret, by its name or by its value.
pub(super) fn is_plain_setting(name: &str, value: &str) -> bool {
    let names_a_setting = SETTING_WORDS.contains(&last_word(name).as_str());
    (names_a_setting && !names_a_credential(name))
        || names_an_id(name)
        || is_public_value(value)
        || is_path(value)
}

/// Whether a variable looks like a credential, and so is kept from agents and commands.
pub fn is_credential(name: &str, value: &str) -> bool {
    let is_switch =
        ["", "0", "1", "true", "false", "yes", "no", "on", "off"].contains(&&*value.to_lowercase());
    (names_a_credential(name) && !is_switch)
        || !embedded_credentials(value).is_empty()
        || looks_random(name, value)
}

/// Whether any word of `name` is one such as `TOKEN`.
pub(super) fn names_a_credential(name: &str) -> bool {
    // The shell keeps the working directory in `PWD`.
    name != "PWD" && words(name).iter().any(|word| is_credential_word(word))
}

/// Whether `name` ends in such a word, and so surely holds the credential itself, unlike
/// `TOKEN_HEADER`.
pub(super) fn ends_in_credential(name: &str) -> bool {
    name != "PWD" && is_credential_word(&last_word(name))
}

/// Whether `name` is that of something which only identifies, like `PRICE_ID`.
pub(super) fn names_an_id(name: &str) -> bool {
    let ids = [
        "COMMIT", "DIGEST", "HASH", "ID", "REV", "REVISION", "SHA", "SHA256", "VERSION",
    ];
    ids.contains(&last_word(name).as_str())
}

/// The parts of `value` that are credentials whatever it is called.
pub(super) fn embedded_credentials(value: &str) -> Vec<&str> {
    let shaped = SHAPES.captures_iter(value).filter_map(|parts| {
        parts
            .name("value")
            .or(parts.name("header"))
            .or(parts.get(0))
    });
    let logins = value.split_whitespace().filter_map(login_in);
    shaped.map(|part| part.as_str()).chain(logins).collect()
}

/// Whether `value` is nothing but a long run of random characters. A hash, which has letters of one
/// case, is not.
pub(super) fn looks_random(name: &str, value: &str) -> bool {
    let is_one_word = value
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-".contains(&byte));
    let has_random_run = value.split(['/', '_', '-']).any(|run| {
        run.len() >= 24
            && is_mixed(run)
            && run.contains(char::is_uppercase)
            && run.contains(char::is_lowercase)
    });
    is_one_word && has_random_run && !is_path(value) && !names_an_id(name)
}

/// Whether `text` has both letters and digits.
pub(super) fn is_mixed(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit()) && text.contains(|c: char| c.is_ascii_alphabetic())
}

/// Whether `value` is a path. A key in base64 may start with a slash too, but then no such folder
/// is there.
pub(super) fn is_path(value: &str) -> bool {
    let top = value
        .strip_prefix('/')
        .and_then(|rest| rest.split_once('/'))
        .map(|(top, _)| top);
    value.starts_with("./")
        || top.is_some_and(|top| !top.is_empty() && Path::new("/").join(top).is_dir())
}

fn words(name: &str) -> Vec<String> {
    name.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_ascii_uppercase)
        .collect()
}

fn last_word(name: &str) -> String {
    words(name).pop().unwrap_or_default()
}

fn is_credential_word(word: &str) -> bool {
    let word = word.trim_end_matches(|c: char| c.is_ascii_digit());
    WORDS.contains(&word)
        || (ENDINGS.iter().any(|ending| word.ends_with(ending)) && !LOOKALIKES.contains(&word))
}

#[cfg(test)]
mod tests {
    use super::is_credential;

    #[test]
    fn a_credential_is_known_by_its_name() {
        for name in [
            "SECRET_KEY_BASE",
            "GH_PAT",
            "MYSQL_PWD",
            "SLACK_WEBHOOK_URL",
            "PGPASSWORD",
            "npm_config__auth",
        ] {
            assert!(is_credential(name, "abc"), "{name}");
        }
    }

    #[test]
    fn a_credential_is_known_by_its_value() {
        for value in [
            "postgres://app:s3cret@db/app",
            "Server=db;Password=hunter2hunter2;",
            "https://hooks.slack.com/services/T0/B0/abc",
            "https://bücher.webhook.office.com/webhookb2/abc",
            "Bearer pässwort-geheim-sehr-lang",
            &format!("ghp_{}", "a".repeat(36)),
            "q8Zr2LmP0vXw7KdT5nYb3HcJ9sAe",
        ] {
            assert!(is_credential("THING", value), "{value}");
        }
    }

    #[test]
    fn what_a_build_needs_is_not_one() {
        for (name, value) in [
            ("PWD", "/home/ada"),
            ("PATH", "/usr/bin:/bin"),
            ("GIT_AUTHOR_NAME", "Ada"),
            ("MAX_THINKING_TOKENS", "8000"),
            ("USE_AUTH", "true"),
            ("PROXY_BYPASS", "localhost"),
            ("GITHUB_SHA", "67b52ad67b52ad67b52ad67b52ad67b52ad67b52"),
            ("DATABASE_URL", "postgres://localhost/test"),
            ("LS_COLORS", "rs=0:di=01;34:ln=01;36"),
        ] {
            assert!(!is_credential(name, value), "{name}");
        }
    }
}

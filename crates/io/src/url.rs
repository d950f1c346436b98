//! Finds the login in an address, so that it is kept secret.

/// A user's name of this length or more, with no password, is taken for a token.
const MIN_TOKEN_LENGTH: usize = 32;

/// The secret in an address of any scheme, exactly as it is written there: its password, or a token
/// that stands in place of a user's name.
///
/// This uses no URL parser, since a parser would miss secrets. It decodes the password, which then
/// no longer matches the text that must not be published. It also refuses much that holds a real
/// password: `DB=postgres://…`, an address in quotes, a list of hosts, or a bare `%` or `#`.
pub fn login_in(url: &str) -> Option<&str> {
    let (scheme, rest) = url.split_once("://")?;
    let authority = rest.split('/').next()?;
    let (login, _host) = authority.rsplit_once('@')?;
    if let Some((_user, password)) = login.split_once(':') {
        return Some(password);
    }
    let is_token = scheme.contains("http") && login.len() >= MIN_TOKEN_LENGTH;
    is_token.then_some(login)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_found_as_written_in_any_scheme() {
        for (url, password) in [
            ("https://ada:s3cret@example.com/acme", "s3cret"),
            ("postgres://app:p%40ss%2fword@db/app", "p%40ss%2fword"),
            ("postgres://app:p@ss:word@db/app", "p@ss:word"),
            ("redis://:s3cret@cache:6379", "s3cret"),
        ] {
            assert_eq!(login_in(url), Some(password), "{url}");
        }
    }

    #[test]
    fn a_password_is_found_in_more_than_plain_urls() {
        for (url, password) in [
            ("DB_URL=postgres://app:s3cret@db", "s3cret"),
            ("\"postgres://app:s3cret@db:5432\",", "s3cret"),
            ("postgres://app:s3cret@db:${PORT}/app", "s3cret"),
            ("postgres://app:100%safe@db/app", "100%safe"),
            ("https://ada:s3#cr?et@example.com", "s3#cr?et"),
            ("mongodb://app:s3cret@one:27017,two/app", "s3cret"),
            ("url.https://ada:s3cret@example.com/.insteadof", "s3cret"),
            ("helper::https://ada:s3cret@example.com/acme", "s3cret"),
        ] {
            assert_eq!(login_in(url), Some(password), "{url}");
        }
    }

    #[test]
    fn only_a_long_user_name_on_the_web_is_a_token() {
        let token = "t".repeat(MIN_TOKEN_LENGTH);
        let on_the_web = format!("https://{token}@example.com/acme");
        assert_eq!(login_in(&on_the_web), Some(token.as_str()));

        for url in [
            &format!("ssh://{token}@example.com/acme"),
            "https://ada@example.com/acme",
            "https://example.com:8443/a:b@c",
            "git@example.com:acme/widgets",
        ] {
            assert_eq!(login_in(url), None, "{url}");
        }
    }
}

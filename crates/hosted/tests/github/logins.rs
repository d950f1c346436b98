//! Logging in, with a token or as an App.

use std::process::Command;
use std::time::Duration;

use qrspi_hosted::github::{Auth, GitHub, Settings};
use qrspi_model::{ErrorKind, Forge, ForgeReader, Secret};

use crate::{World, token};

/// The login of an App, with a key made for the occasion.
fn app() -> Auth {
    let key = Command::new("openssl")
        .args(["genrsa", "2048"])
        .output()
        .expect("openssl is installed")
        .stdout;
    Auth::App {
        id: "7".into(),
        key: Secret::new(String::from_utf8(key).unwrap()),
    }
}

#[test]
fn an_app_renews_its_token_before_it_expires_and_after_a_401() {
    let world = World::new();
    let pr = world.open("a", "main");
    world.hub.install_app(7, "qrspi");
    let client = world.client_with(|settings| settings.auth = app());
    client.comment(&pr, None, "one").unwrap();
    let first = client.tokens().token().unwrap();
    assert_eq!(world.hub.counters().tokens, 1);

    world.hub.set_token_lifetime(Duration::from_secs(60));
    world.hub.expire_tokens();
    client.comment(&pr, None, "two").unwrap();
    let second = client.tokens().token().unwrap();
    assert!(first != second && second != client.tokens().token().unwrap());

    let read = client
        .read(std::slice::from_ref(&pr))
        .unwrap()
        .remove(&pr.number)
        .unwrap();
    assert!(read.gaps.is_empty() && read.comments.len() == 2);
    assert!(
        read.comments
            .iter()
            .all(|it| it.author.is_viewer && it.author.bot && it.author.login == "qrspi")
    );
    let survey = client.survey("main").unwrap().unwrap();
    assert!(survey.viewer_is_bot && survey.can_write);
}

#[test]
fn a_key_that_is_not_one_is_a_usage_error() {
    let auth = Auth::App {
        id: "7".into(),
        key: Secret::new("hunter2"),
    };
    let error = GitHub::new(Settings::new("http://127.0.0.1", "acme", "widgets", auth))
        .err()
        .unwrap();
    assert!(error.kind == ErrorKind::Usage && !format!("{error:?}").contains("hunter2"));
}

#[test]
fn a_bad_token_or_repository_is_a_clear_error_without_the_token() {
    let world = World::new();
    let prs = [world.open("a", "main")];
    for (client, words) in [
        (
            world.client_with(|settings| settings.auth = token("ghp_wrong")),
            "did not accept the token",
        ),
        (
            world.client_with(|settings| settings.auth = token("ghp_two\nlines")),
            "malformed",
        ),
        (
            world.client_with(|settings| settings.repo = "gadgets".into()),
            "no repository acme/gadgets",
        ),
    ] {
        for error in [
            client.read(&prs).err(),
            client.find_open("a").err(),
            client.can_write("bot").err(),
        ] {
            let error = error.unwrap();
            assert!(
                error.to_string().contains(words) && error.hint.is_some(),
                "{error:?}"
            );
            assert!(!format!("{error:?}").contains("ghp_"));
        }
    }
}

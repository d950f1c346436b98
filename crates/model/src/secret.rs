//! Tokens, and where they come from.

use secrecy::{ExposeSecret, SecretString};

use crate::Result;

/// Text that must not be shown. It prints as a placeholder, and is wiped from memory when it is
/// dropped.
#[derive(Clone, Debug)]
pub struct Secret(SecretString);

impl Secret {
    /// Wraps `text`.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into().into())
    }

    /// The text itself.
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

impl Eq for Secret {}

/// Gives the token for a forge or tracker. It is asked before each use, so that it can renew one
/// that expires.
pub trait TokenSource: Send + Sync {
    /// A token that is valid now.
    fn token(&self) -> Result<Secret>;
}

impl TokenSource for Secret {
    fn token(&self) -> Result<Secret> {
        Ok(self.clone())
    }
}

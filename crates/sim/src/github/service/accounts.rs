//! Accounts, teams, the App, their tokens and their hourly allowances.

use std::collections::{BTreeMap, HashMap};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;

use crate::github::{Permission, Token};

pub struct Account {
    pub id: u64,
    pub login: String,
    /// What was granted, whether or not the repository is public.
    pub granted: Permission,
    pub token: String,
}

#[derive(Clone)]
pub struct App {
    pub id: u64,
    pub slug: String,
    pub installation: u64,
}

/// What an account has spent of one resource in the present hour.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub resource: &'static str,
    pub limit: u64,
    pub used: u64,
    pub reset: i64,
}

impl Allowance {
    pub fn remaining(&self) -> u64 {
        self.limit.saturating_sub(self.used)
    }
}

pub struct Accounts {
    pub teams: BTreeMap<String, Vec<String>>,
    pub app: Option<App>,
    pub public: bool,
    /// What each login's token allows, where that is not the usual.
    pub tokens: HashMap<String, Token>,
    pub token_lifetime: i64,
    pub hourly_limit: u64,
    accounts: Vec<Account>,
    /// Each installation token, and when it expires.
    installation_tokens: HashMap<String, i64>,
    allowances: HashMap<(String, &'static str), Allowance>,
    last_id: u64,
}

impl Default for Accounts {
    fn default() -> Self {
        Self {
            teams: BTreeMap::new(),
            app: None,
            public: false,
            tokens: HashMap::new(),
            token_lifetime: 3600,
            hourly_limit: 5000,
            accounts: Vec::new(),
            installation_tokens: HashMap::new(),
            allowances: HashMap::new(),
            last_id: 1000,
        }
    }
}

pub fn is_bot(login: &str) -> bool {
    login.ends_with("[bot]")
}

impl Accounts {
    pub fn get(&self, login: &str) -> Option<&Account> {
        self.accounts
            .iter()
            .find(|account| account.login.eq_ignore_ascii_case(login))
    }

    pub fn set(&mut self, login: &str, granted: Permission) {
        if let Some(account) = self
            .accounts
            .iter_mut()
            .find(|account| account.login.eq_ignore_ascii_case(login))
        {
            account.granted = granted;
            return;
        }
        self.last_id += 1;
        let token = format!(
            "{}_simulated{:027}",
            if is_bot(login) { "ghs" } else { "ghp" },
            self.last_id
        );
        self.accounts.push(Account {
            id: self.last_id,
            login: login.to_owned(),
            granted,
            token,
        });
    }

    pub fn delete(&mut self, login: &str) {
        self.accounts.retain(|account| account.login != login);
    }

    pub fn permission(&self, login: &str) -> Permission {
        if !self.public && self.token(login).lacks_scope("repo") {
            return Permission::None;
        }
        let everyone = if self.public {
            Permission::Read
        } else {
            Permission::None
        };
        self.get(login)
            .map_or(Permission::None, |account| account.granted.max(everyone))
    }

    pub fn token(&self, login: &str) -> Token {
        match self.tokens.get(login) {
            Some(token) => token.clone(),
            None if is_bot(login) => Token::app(
                "actions:write checks:read contents:write issues:write members:read \
                 pull_requests:write statuses:read workflows:write",
            ),
            None => Token::of_gh(),
        }
    }

    /// The people who were granted any access.
    pub fn collaborators(&self) -> impl Iterator<Item = &Account> {
        self.accounts
            .iter()
            .filter(|account| account.granted > Permission::None && !is_bot(&account.login))
    }

    pub fn in_team(&self, slug: &str, login: &str) -> bool {
        self.teams.get(slug).is_some_and(|members| {
            members
                .iter()
                .any(|member| member.eq_ignore_ascii_case(login))
        })
    }

    /// The login that a token stands for, if it is valid.
    pub fn authenticate(&self, token: &str, now: i64) -> Option<String> {
        match self.installation_tokens.get(token) {
            Some(expiry) => self
                .app
                .as_ref()
                .filter(|_| now < *expiry)
                .map(|app| format!("{}[bot]", app.slug)),
            None => self
                .accounts
                .iter()
                .find(|account| account.token == token)
                .map(|account| account.login.clone()),
        }
    }

    pub fn allowance(&mut self, login: &str, resource: &'static str, now: i64) -> &mut Allowance {
        let fresh = Allowance {
            resource,
            limit: self.hourly_limit,
            used: 0,
            reset: now + 3600,
        };
        let allowance = self
            .allowances
            .entry((login.to_owned(), resource))
            .or_insert(fresh);
        if allowance.reset <= now {
            *allowance = fresh;
        }
        allowance.limit = fresh.limit;
        allowance
    }

    pub fn install(&mut self, id: u64, slug: &str) -> u64 {
        self.set(&format!("{slug}[bot]"), Permission::Write);
        self.last_id += 1;
        self.app = Some(App {
            id,
            slug: slug.to_owned(),
            installation: self.last_id,
        });
        self.last_id
    }

    /// A new installation token, longer than the 40 characters that clients once relied on, and its
    /// expiry.
    pub fn issue_token(&mut self, now: i64) -> (String, i64) {
        let token = format!("ghs_simulated{:060}", self.installation_tokens.len());
        self.installation_tokens
            .insert(token.clone(), now + self.token_lifetime);
        (token, now + self.token_lifetime)
    }

    pub fn expire_tokens(&mut self) {
        for expiry in self.installation_tokens.values_mut() {
            *expiry = 0;
        }
    }

    /// Checks a JWT's algorithm and claims. Its signature must be there, but is not verified.
    pub fn authenticate_app(&self, jwt: &str, now: i64) -> Result<App, &'static str> {
        const UNDECODABLE: &str = "A JSON web token could not be decoded";
        let decode =
            |part: &str| serde_json::from_slice::<Value>(&URL_SAFE_NO_PAD.decode(part).ok()?).ok();
        let [header, claims, signature] = jwt.split('.').collect::<Vec<_>>()[..] else {
            return Err(UNDECODABLE);
        };
        let header = decode(header).ok_or(UNDECODABLE)?;
        let claims = decode(claims).ok_or(UNDECODABLE)?;
        if header["alg"] != "RS256" || signature.is_empty() {
            return Err(UNDECODABLE);
        }
        let issuer = claims["iss"]
            .as_u64()
            .or_else(|| claims["iss"].as_str()?.parse().ok());
        let app = self
            .app
            .clone()
            .filter(|app| Some(app.id) == issuer)
            .ok_or("Integration not found")?;
        if claims["iat"].as_i64().is_none_or(|issued| issued > now) {
            return Err(
                "'Issued at' claim ('iat') must be an Integer representing a time in the past",
            );
        }
        match claims["exp"].as_i64() {
            Some(expiry) if expiry > now + 600 => {
                Err("'Expiration time' claim ('exp') is too far in the future")
            }
            Some(expiry) if expiry > now => Ok(app),
            _ => Err(
                "'Expiration time' claim ('exp') must be a numeric value representing a \
                 future time",
            ),
        }
    }
}

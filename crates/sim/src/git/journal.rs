//! A record of pushes, written by a hook, which tells apart those made between two looks at the
//! refs.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};

use super::{Git, Oid};

const JOURNAL: &str = "simulator-pushes";

/// A record is the time and the pusher, a line for each ref, and an empty line.
const HOOK: &str = r#"#!/bin/sh
while read -r update; do case $update in *' refs/heads/'*) updates="$updates$update
" ;; esac; done
[ -z "$updates" ] || printf '%s %s\n%s\n' "$(date +%s)" "$REMOTE_USER" "$updates" >>simulator-pushes
"#;

/// One push, as far as it touched branches.
pub struct Push {
    pub at: i64,
    /// Known only for a push over HTTP.
    pub pusher: Option<String>,
    /// Each branch with its old and new tip.
    pub updates: Vec<(String, Option<Oid>, Option<Oid>)>,
}

impl Git {
    pub(super) fn start_journal(&mut self) -> io::Result<()> {
        fs::write(self.path.join(JOURNAL), "")?;
        let hook = self.path.join("hooks/post-receive");
        if !hook.exists() {
            fs::create_dir_all(self.path.join("hooks"))?;
            fs::write(&hook, HOOK)?;
            #[cfg(unix)]
            fs::set_permissions(&hook, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
        }
        Ok(())
    }

    /// The pushes that finished since the last call.
    pub fn new_pushes(&mut self) -> Vec<Push> {
        let mut text = String::new();
        let read = File::open(self.path.join(JOURNAL)).and_then(|mut file| {
            file.seek(SeekFrom::Start(self.journal_read))?;
            file.read_to_string(&mut text)
        });
        let (Ok(_), Some(end)) = (read, text.rfind("\n\n")) else {
            return Vec::new();
        };
        self.journal_read += end as u64 + 2;
        text[..end].split("\n\n").filter_map(parse).collect()
    }
}

fn parse(record: &str) -> Option<Push> {
    let mut lines = record.lines();
    let (at, pusher) = lines.next()?.split_once(' ')?;
    let tip = |oid: &str| {
        oid.bytes()
            .any(|digit| digit != b'0')
            .then(|| oid.to_owned())
    };
    let updates = lines.filter_map(|line| {
        let mut words = line.split(' ');
        let old = tip(words.next()?);
        let new = tip(words.next()?);
        Some((
            words.next()?.strip_prefix("refs/heads/")?.to_owned(),
            old,
            new,
        ))
    });
    Some(Push {
        at: at.parse().ok()?,
        pusher: (!pusher.is_empty()).then(|| pusher.into()),
        updates: updates.collect(),
    })
}

//! Reads, writes and locks the files of a clone's state.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use qrspi_model::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::CloneState;

impl CloneState {
    /// Waits for the lock called `name`. The system frees it when the file is dropped, or the
    /// process dies.
    pub fn lock(&self, name: &str) -> Result<File> {
        let file = self.lock_file(name)?;
        file.lock()
            .context(format_args!("can't take the {name} lock"))?;
        Ok(file)
    }

    /// Takes the lock called `name`, unless somebody has it.
    pub fn try_lock(&self, name: &str) -> Result<Option<File>> {
        let file = self.lock_file(name)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(error) => Err(error).context(format_args!("can't take the {name} lock")),
        }
    }

    fn lock_file(&self, name: &str) -> Result<File> {
        let path = self.0.join("locks").join(name);
        make_parent(&path)
            .and_then(|_| File::create(&path))
            .context(format_args!("can't make {}", path.display()))
    }

    /// A file that can't be read or parsed counts as absent.
    pub(super) fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let json = fs::read(self.0.join(name)).ok()?;
        serde_json::from_slice(&json).ok()
    }

    pub(super) fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let path = self.0.join(name);
        write_atomically(&path, value).context(format_args!("can't write {}", path.display()))
    }

    pub(super) fn write_if_changed(&self, name: &str, value: &impl Serialize) -> Result<()> {
        if fs::read(self.0.join(name)).ok() == serde_json::to_vec(value).ok() {
            return Ok(());
        }
        self.write(name, value)
    }

    pub(super) fn remove(&self, name: &str) -> Result<()> {
        let path = self.0.join(name);
        if !path.exists() {
            return Ok(());
        }
        fs::remove_file(&path).context(format_args!("can't write {}", path.display()))
    }

    pub(super) fn write_or_remove(&self, name: &str, value: Option<&impl Serialize>) -> Result<()> {
        match value {
            Some(value) => self.write(name, value),
            None => self.remove(name),
        }
    }
}

/// Writes `value` as JSON. A reader sees either the old file or the whole new one.
fn write_atomically(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(make_parent(path)?)?;
    file.write_all(&serde_json::to_vec(value)?)?;
    file.persist(path)?;
    Ok(())
}

/// Creates the folder that holds `path`, and returns it.
fn make_parent(path: &Path) -> io::Result<&Path> {
    let parent = path.parent().unwrap_or(path);
    fs::create_dir_all(parent)?;
    Ok(parent)
}

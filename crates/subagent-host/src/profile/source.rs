//! Reading TOML tables into types, so that each mistake keeps its line.

use std::ops::Range;
use std::path::Path;

use schemars::SchemaGenerator;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::{Place, Problem, ProfileError};
use super::rows::{self, Keys};

/// The keys whose relative paths start at the profile's folder, never at the workspace.
const PATH_KEYS: [&str; 4] = ["addDirs", "attachments", "images", "outputSchema"];

pub(super) type Table<'a> = Spanned<DeTable<'a>>;

/// The text of a profile, and its file unless it is the defaults.
pub(super) struct Source<'a> {
    pub(super) path: Option<&'a Path>,
    pub(super) text: &'a str,
}

impl<'a> Source<'a> {
    pub(super) fn root(&self) -> Result<Table<'a>, ProfileError> {
        DeTable::parse(self.text).map_err(|error| self.toml_error(&error, 0..0))
    }

    /// The tables of `[[name]]`.
    pub(super) fn rows(&self, root: &Table<'a>, name: &str) -> Vec<Table<'a>> {
        let list = root.get_ref().get(name).and_then(|list| list.get_ref().as_array());
        let mut rows = Vec::new();
        for row in list.into_iter().flatten() {
            if let Some(table) = row.get_ref().as_table() {
                rows.push(Spanned::new(row.span(), self.with_anchored_paths(table.clone())));
            }
        }
        rows
    }

    fn with_anchored_paths(&self, mut table: DeTable<'a>) -> DeTable<'a> {
        let Some(folder) = self.path.and_then(Path::parent) else { return table };
        for key in PATH_KEYS {
            if let Some(value) = table.get_mut(key) {
                anchor(value.get_mut(), folder);
            }
        }
        table
    }

    /// The keys of `table` that `T` has.
    pub(super) fn read<T: DeserializeOwned>(&self, table: &Table<'_>) -> Result<T, ProfileError> {
        let read = T::deserialize(toml::de::Deserializer::from(table.clone()));
        read.map_err(|error| self.toml_error(&error, table.span()))
    }

    /// Refuses the first key of `table` that is in none of `groups`.
    pub(super) fn deny_unknown_keys(
        &self,
        table: &Table<'_>,
        groups: &[Keys],
    ) -> Result<(), ProfileError> {
        let expected: Vec<_> = groups.iter().flat_map(|&group| key_names(group)).collect();
        let is_unknown = |key: &str| !expected.iter().any(|known| known == key);
        match table.get_ref().keys().find(|key| is_unknown(key.get_ref())) {
            Some(key) => {
                let problem = Problem::UnknownKey { key: key.get_ref().to_string(), expected };
                Err(self.error(key.span(), problem))
            }
            None => Ok(()),
        }
    }

    /// Uses only the message: the library's own rendering quotes the line, which may hold a key.
    pub(super) fn toml_error(&self, error: &toml::de::Error, within: Range<usize>) -> ProfileError {
        self.error(error.span().unwrap_or(within), Problem::Invalid(reworded(error.message())))
    }

    pub(super) fn error(&self, span: Range<usize>, problem: Problem) -> ProfileError {
        ProfileError { place: self.place(span), problem }
    }

    pub(super) fn place(&self, span: Range<usize>) -> Option<Place> {
        let line = 1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        Some(Place { path: self.path?.to_owned(), line })
    }
}

/// Makes a path, or each in a list, start at `folder`.
fn anchor(value: &mut DeValue<'_>, folder: &Path) {
    match value {
        DeValue::String(path) => *path = folder.join(&**path).to_string_lossy().into_owned().into(),
        DeValue::Array(list) => {
            for value in list.iter_mut() {
                anchor(value.get_mut(), folder);
            }
        }
        _ => {}
    }
}

pub(super) fn key_names(group: Keys) -> Vec<String> {
    rows::properties(group, &mut SchemaGenerator::default()).keys().cloned().collect()
}

/// serde's message, without any string that stands in the wrong place, since that may hold a key,
/// and with a hint at what to write.
fn reworded(message: &str) -> String {
    let mismatch = message.strip_prefix("invalid type: ");
    match mismatch.and_then(|rest| rest.rsplit_once(", expected ")) {
        Some((found, expected)) if found.starts_with("string ") => {
            format!("invalid type: string, expected {expected}")
        }
        Some(("map", "a sequence")) => format!("{message}; a row is written like [[provider]]"),
        Some((_, "a string")) => format!("{message}, in quotes; a time is written like \"60s\""),
        _ => message.to_owned(),
    }
}

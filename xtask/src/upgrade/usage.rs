//! What the provider uses of the protocol, read from its source so that no list can go stale.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use proc_macro2::{TokenStream, TokenTree};

use crate::codegen::{Kind, Member, Outline};

/// The provider's source, relative to the workspace root.
pub(super) const SOURCE_DIR: &str = "crates/subagent-codex/src";

/// The identifiers of some code. Names are not resolved, so a coincidence can
/// make a member seem used, which is the safe side.
#[derive(Debug, Default)]
pub(super) struct Words(BTreeSet<String>);

impl Words {
    pub(super) fn read_dir(&mut self, folder: &Path) -> Result<()> {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.is_dir() {
                self.read_dir(&path)?;
            } else if path.extension().is_some_and(|e| e == "rs") && !path.ends_with("tests.rs") {
                self.read(&fs::read_to_string(&path)?)
                    .with_context(|| format!("cannot read {}", path.display()))?;
            }
        }
        Ok(())
    }

    fn read(&mut self, code: &str) -> Result<()> {
        self.collect(syn::parse_str(code)?);
        Ok(())
    }

    fn collect(&mut self, tokens: TokenStream) {
        for token in tokens {
            match token {
                TokenTree::Group(group) => self.collect(group.stream()),
                TokenTree::Ident(word) => _ = self.0.insert(word.to_string()),
                _ => {}
            }
        }
    }

    fn has(&self, word: &str) -> bool {
        self.0.contains(word)
    }
}

/// The part of an [`Outline`] that the provider reaches through members that it names.
#[derive(Debug)]
pub(super) struct Usage {
    words: Words,
    reached: BTreeSet<String>,
    sent: BTreeSet<String>,
}

impl Usage {
    pub(super) fn new(outline: &Outline, words: Words) -> Self {
        let mut usage = Self { words, reached: BTreeSet::new(), sent: BTreeSet::new() };
        let (mut reached, mut sent) = (Vec::new(), Vec::new());
        for (table, members) in outline {
            for member in members.values().filter(|member| usage.uses(table, member)) {
                if let Kind::Method { sends } = &member.kind {
                    reached.extend(&member.holds);
                    sent.extend(sends);
                }
            }
        }
        (usage.reached, usage.sent) = (usage.follow(outline, reached), usage.follow(outline, sent));
        usage
    }

    /// Whether the provider names this member of `owner`.
    pub(super) fn uses(&self, owner: &str, member: &Member) -> bool {
        match &member.kind {
            // A request is made by naming its params.
            Kind::Method { sends: Some(params) } if owner == "ClientRequest" => {
                self.words.has(params)
            }
            Kind::Method { .. } => self.words.has(&member.rust_name),
            _ => self.reaches(owner) && self.names(owner, member),
        }
    }

    pub(super) fn reaches(&self, owner: &str) -> bool {
        self.reached.contains(owner)
    }

    /// Whether the provider builds this type, and so must give each of its required fields.
    pub(super) fn builds(&self, owner: &str) -> bool {
        self.sent.contains(owner) && self.words.has(owner)
    }

    fn names(&self, owner: &str, member: &Member) -> bool {
        match member.kind {
            Kind::Field { required: true } if self.builds(owner) => true,
            Kind::Value => self.words.has(owner) && self.words.has(&member.rust_name),
            _ => self.words.has(&member.rust_name),
        }
    }

    fn follow<'a>(&self, outline: &'a Outline, mut open: Vec<&'a String>) -> BTreeSet<String> {
        let mut seen = BTreeSet::new();
        while let Some(owner) = open.pop() {
            if seen.insert(owner.clone()) {
                let members = outline.get(owner).into_iter().flat_map(|members| members.values());
                open.extend(members.filter(|m| self.names(owner, m)).flat_map(|m| &m.holds));
            }
        }
        seen
    }
}

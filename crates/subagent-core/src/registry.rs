//! Providers by name.

use std::sync::Arc;

use crate::Provider;

/// Providers by unique name, in insertion order. Registering starts no process.
#[derive(Debug, Clone, Default)]
pub struct Registry(Vec<Arc<dyn Provider>>);

/// Why a provider was not registered.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RegistryError {
    /// Its name is empty, or only white space.
    #[error("a provider's name must not be empty")]
    EmptyName,
    /// Its name is taken. The first provider stays.
    #[error("there is already a provider named {0:?}")]
    Duplicate(String),
}

impl Registry {
    /// An empty registry.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `provider` under its own name.
    ///
    /// # Errors
    ///
    /// If that name is empty or taken.
    pub fn register(&mut self, provider: Arc<dyn Provider>) -> Result<(), RegistryError> {
        let name = provider.name();
        if name.trim().is_empty() {
            return Err(RegistryError::EmptyName);
        }
        if self.get(name).is_some() {
            return Err(RegistryError::Duplicate(name.to_owned()));
        }
        self.0.push(provider);
        Ok(())
    }

    /// The provider of that name.
    pub fn get(&self, name: &str) -> Option<&Arc<dyn Provider>> {
        self.iter().find(|provider| provider.name() == name)
    }

    /// Takes a provider out, so that it is not found for new starts. Its live runs go on.
    pub fn remove(&mut self, name: &str) -> Option<Arc<dyn Provider>> {
        let index = self.iter().position(|provider| provider.name() == name)?;
        Some(self.0.remove(index))
    }

    /// The providers, in insertion order.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<dyn Provider>> {
        self.0.iter()
    }
}

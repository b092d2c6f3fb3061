//! Builders with optional steps.

pub(crate) trait Maybe: Sized {
    /// Applies a builder method if there is a value for it.
    fn maybe<T>(self, value: Option<T>, set: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => set(self, value),
            None => self,
        }
    }
}

impl<B> Maybe for B {}

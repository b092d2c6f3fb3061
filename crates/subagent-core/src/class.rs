//! What a failure means for the caller, in the same terms for every provider.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::category;

/// The kind of remedy that a failure needs. It is a fixed label, safe to show to a parent model.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FailureClass {
    /// The login or key is missing, or was not accepted.
    Auth,
    /// A rate limit or quota was reached. Waiting helps.
    Limit,
    /// The service or the connection failed. The same request may work if it is sent again.
    Transient,
    /// A setting, the request's options or the installation is wrong.
    Config,
    /// The task did not fit its limits, or the agent did not deliver what was asked for.
    Task,
    /// Nothing tells which of the others it is.
    #[default]
    Unknown,
}

impl FailureClass {
    /// The class of a model endpoint's HTTP status.
    pub fn of_http_status(status: u16) -> Self {
        match status {
            401 | 403 => Self::Auth,
            402 | 429 => Self::Limit,
            408 | 409 | 500..=599 => Self::Transient,
            413 => Self::Task,
            400..=499 => Self::Config,
            _ => Self::Unknown,
        }
    }

    /// The class of a [`category`] that all providers share.
    pub(crate) fn of_category(label: &str) -> Self {
        match label {
            category::IDLE_TIMEOUT => Self::Transient,
            category::TIMEOUT | category::TOKEN_BUDGET | category::INVALID_OUTPUT => Self::Task,
            _ => Self::Unknown,
        }
    }
}

impl fmt::Display for FailureClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

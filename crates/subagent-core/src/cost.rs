//! Money, as an agent reports it. We keep no table of prices.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How many of the units that are counted make a dollar. Whole units keep sums exact.
const UNITS: f64 = 1e9;

/// An amount in US dollars. In JSON it is that number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Cost(u64);

impl Cost {
    pub(crate) fn plus(self, more: Self) -> Self {
        Self(self.0.saturating_add(more.0))
    }
}

/// An amount that is negative, or no number, counts as none.
impl From<f64> for Cost {
    fn from(dollars: f64) -> Self {
        Self((dollars * UNITS).round() as u64)
    }
}

impl From<Cost> for f64 {
    fn from(cost: Cost) -> Self {
        cost.0 as Self / UNITS
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${:.4}", f64::from(*self))
    }
}

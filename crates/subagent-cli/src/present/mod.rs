//! Showing a job's result, the same whether it has just ended or was recorded.

pub(crate) mod ending;
pub(crate) mod findings;
pub(crate) mod line;
pub(crate) mod output;
pub(crate) mod request;

//! The contract between an agent harness and the agents it delegates to.
